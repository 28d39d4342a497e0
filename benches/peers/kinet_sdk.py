"""One turn through kinet's client, printed as JSON lines. KINET_BINARY names kinet.

Usage: python kinet_sdk.py ENGINE EXECUTABLE RULES PROMPT [ACCESS]
"""

import json
import os
import shlex
import sys
from typing import cast

import kinet
from kinet.spec import Access

engine, executable, rules, prompt, *level = sys.argv[1:]
access = cast(Access | None, level[0] if level else None)
os.environ[f"KINET_{engine.upper()}_COMMAND"] = shlex.quote(executable)
encode = json.JSONEncoder(default=vars).encode
with kinet.Session(engine=engine, rules=rules, access=access) as session:
    for event in session.turn(prompt):
        sys.stdout.write(encode(vars(event)) + "\n")
