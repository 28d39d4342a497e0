"""One turn through the Claude Agent SDK, printed as JSON lines. Usage: python claude_sdk.py EXECUTABLE RULES PROMPT"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, query
from pydantic_core import to_json


async def main(executable: str, rules: str, prompt: str) -> None:
    options = ClaudeAgentOptions(
        cli_path=executable,
        include_partial_messages=True,
        system_prompt={"type": "preset", "preset": "claude_code", "append": rules},
    )
    async for message in query(prompt=prompt, options=options):
        sys.stdout.buffer.write(to_json(vars(message)) + b"\n")


asyncio.run(main(*sys.argv[1:]))
