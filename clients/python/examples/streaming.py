"""Two turns of one conversation under asyncio, the second on another engine."""

import asyncio

import kinet


async def main() -> None:
    async with kinet.AsyncSession(engine="claude") as session:
        async for event in session.turn("Plan a fix for the flaky test."):
            if event.type == "text_delta":
                print(event.text, end="", flush=True)
        result = await session.run("Carry out that plan.", engine="codex")
        print(f"\n{result.text}")


asyncio.run(main())
