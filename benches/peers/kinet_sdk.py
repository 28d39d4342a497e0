"""One turn through kinet's client, printed as JSON lines. KINET_BINARY names kinet.

Usage: python kinet_sdk.py ENGINE EXECUTABLE RULES PROMPT [ACCESS]
"""

import os
import shlex
import sys
from typing import cast

import kinet
from kinet.spec import Access
from pydantic_core import to_json

engine, executable, rules, prompt, *level = sys.argv[1:]
access = cast(Access | None, level[0] if level else None)
os.environ[f"KINET_{engine.upper()}_COMMAND"] = shlex.quote(executable)
with kinet.Session(engine=engine, rules=rules, access=access) as session:
    for event in session.turn(prompt):
        sys.stdout.buffer.write(to_json(vars(event), fallback=vars) + b"\n")
