"""One turn through the Codex SDK, printed as JSON lines. Usage: python codex_sdk.py EXECUTABLE RULES PROMPT"""

import sys

from openai_codex import Codex, CodexConfig, Sandbox
from pydantic_core import to_json

executable, rules, prompt = sys.argv[1:]
with Codex(CodexConfig(codex_bin=executable)) as codex:
    thread = codex.thread_start(sandbox=Sandbox.workspace_write)
    for event in thread.turn(f"{rules}\n\n{prompt}").stream():
        sys.stdout.buffer.write(to_json(event) + b"\n")
