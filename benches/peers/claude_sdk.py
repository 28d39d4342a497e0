"""One turn through the Claude Agent SDK, printed as JSON lines. Usage: python claude_sdk.py EXECUTABLE RULES PROMPT"""

import asyncio
import json
import sys

from claude_agent_sdk import ClaudeAgentOptions, query


async def main(executable: str, rules: str, prompt: str) -> None:
    options = ClaudeAgentOptions(
        cli_path=executable,
        include_partial_messages=True,
        system_prompt={"type": "preset", "preset": "claude_code", "append": rules},
    )
    encode = json.JSONEncoder(default=vars).encode
    async for message in query(prompt=prompt, options=options):
        sys.stdout.write(encode(vars(message)) + "\n")


asyncio.run(main(*sys.argv[1:]))
