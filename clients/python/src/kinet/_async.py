"""The client for asyncio, which it imports only when it is used."""

from __future__ import annotations

import weakref
from collections.abc import AsyncIterator, Awaitable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._calls import Verdict, answer_op
from ._core import Core, CoreTurn
from ._result import Output, Result
from .errors import InvalidRequestError
from .events import Checked, Event, Restored, Reverted

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Options, Settings
    from .spec import PromptOptions

T = TypeVar("T")


def _awaitable(future: Future[T]) -> Awaitable[T]:
    import asyncio

    return asyncio.wrap_future(future)


async def run_async(prompt: str, *, output: type[Output] | None = None, **options: Unpack[Options]) -> Result[Output]:
    """Runs one turn in a session of its own. Raises a `KinetError` if it fails."""
    async with AsyncSession(**options) as session:
        return await session.run(prompt, output=output)


class AsyncSession:
    """A conversation. Leaving its `async with` block cancels what still runs, and ends its processes."""

    id: str

    def __init__(self, **options: Unpack[Options]) -> None:
        self._options = options
        self._started: Core | None = None

    async def open(self) -> Self:
        """For a session that no block can hold. `close` it when you are done."""
        import asyncio

        if self._started:
            raise InvalidRequestError("This session has been opened before. Make a new AsyncSession.")
        self._started = Core(self._options, asyncio.get_running_loop())
        weakref.finalize(self, self._started.close).atexit = False
        try:
            self.id = (await _awaitable(self._started.opened))["session"]
        except BaseException:
            await self.close()
            raise
        return self

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def turn(
        self, prompt: str, *, output: type[Output] | None = None, **options: Unpack[PromptOptions]
    ) -> AsyncTurn[Output]:
        """Starts a turn, or queues it behind the one that runs."""
        return AsyncTurn(self, self._core.start(prompt, output, options))

    async def run(
        self, prompt: str, *, output: type[Output] | None = None, **options: Unpack[PromptOptions]
    ) -> Result[Output]:
        """Runs a turn to its end."""
        return await self.turn(prompt, output=output, **options).result()

    async def steer(self, text: str) -> None:
        """Adds a message to the running turn, and returns once the engine has taken it."""
        await _awaitable(self._core.send({"type": "steer", "text": text}))

    async def cancel(self) -> bool:
        """Cancels the running turn, and says whether there was one."""
        return bool((await _awaitable(self._core.send({"type": "cancel"}))).get("cancelled"))

    async def answer(self, id: str, verdict: Verdict) -> None:
        """Answers an `approval_requested` event by hand, under `approve="ask"`."""
        await _awaitable(self._core.send(answer_op(id, verdict)))

    async def configure(self, **settings: Unpack[Settings]) -> None:
        """Changes settings from the next prompt on."""
        await _awaitable(self._core.configure(settings))

    async def undo(self, turn: int | None = None, *, dry_run: bool = False) -> Reverted:
        """Takes back the last turn, or every turn from `turn` on: its changes, and the model's memory of it."""
        op = {"type": "undo", "turn": turn, "dry_run": dry_run}
        return Reverted.from_dict((await _awaitable(self._core.send(op)))["reverted"])

    async def redo(self, *, dry_run: bool = False) -> Reverted:
        """Takes the last undo back."""
        op = {"type": "redo", "dry_run": dry_run}
        return Reverted.from_dict((await _awaitable(self._core.send(op)))["reverted"])

    async def diff(self, turn: int | None = None) -> str:
        """The session's changes, or one turn's, as a patch that `git apply` takes."""
        return str((await _awaitable(self._core.send({"type": "diff", "turn": turn})))["patch"])

    async def apply(self) -> Restored:
        """Brings the changes in the session's worktree to the checkout."""
        return Restored.from_dict((await _awaitable(self._core.send({"type": "apply"})))["applied"])

    async def check(self, command: str) -> Checked:
        """Runs a line of shell, such as the project's tests, under the session's access level."""
        op = {"type": "check", "command": command}
        return Checked.from_dict((await _awaitable(self._core.send(op)))["checked"])

    async def close(self) -> None:
        if self._started:
            await _awaitable(self._started.close())

    @property
    def _core(self) -> Core:
        if self._started is None:
            raise InvalidRequestError("The session is not open. Use `async with`, or await its `open()`.")
        return self._started


class AsyncTurn(Generic[Output]):
    """Iterate over it for the events, or await its result. Leaving its `async with` block cancels it."""

    def __init__(self, session: AsyncSession, turn: CoreTurn[Output]) -> None:
        self.session = session
        self.request_id = turn.state.request_id
        self._turn = turn

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    async def __aiter__(self) -> AsyncIterator[Event]:
        """Gives each event once. After the last, it raises the error of a turn that failed."""
        import asyncio

        state, unread = self._turn.state, self._turn.state.unread
        state.follow(True)
        try:
            while not state.is_over():
                # Other tasks get to run between batches, even in a flood.
                await self._wait(_awaitable(arrival) if (arrival := state.arrival()) else asyncio.sleep(0))
                for _ in range(len(unread)):
                    if unread:
                        yield unread.popleft()
        finally:
            state.follow(False)
        self._turn.result()

    async def result(self) -> Result[Output]:
        """Waits for the end. Raises a `KinetError` if the turn failed."""
        await self._wait(_awaitable(self._turn.ending()))
        return self._turn.result()

    def cancel(self) -> None:
        """Cancels this turn, running or queued, without waiting for its end."""
        self._turn.cancel()

    async def _wait(self, awaitable: Awaitable[Any]) -> None:
        try:
            await awaitable
        except BaseException:
            self.cancel()
            raise
