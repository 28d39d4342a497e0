"""The client that blocks."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Generic

from ._calls import Verdict, answer_op
from ._core import Core, CoreTurn
from ._result import Output, Result
from .events import Checked, Event, Restored, Reverted

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._options import Options, Settings
    from .spec import PromptOptions


def run(prompt: str, *, output: type[Output] | None = None, **options: Unpack[Options]) -> Result[Output]:
    """Runs one turn in a session of its own. Raises a `KinetError` if it fails."""
    with Session(**options) as session:
        return session.run(prompt, output=output)


class Session:
    """A conversation. Leaving its `with` block cancels what still runs, and ends its processes."""

    def __init__(self, **options: Unpack[Options]) -> None:
        self._core = Core(options)
        weakref.finalize(self, self._core.close).atexit = False
        try:
            self.id: str = self._core.opened.result()["session"]
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def turn(
        self, prompt: str, *, output: type[Output] | None = None, **options: Unpack[PromptOptions]
    ) -> Turn[Output]:
        """Starts a turn, or queues it behind the one that runs."""
        return Turn(self, self._core.start(prompt, output, options))

    def run(
        self, prompt: str, *, output: type[Output] | None = None, **options: Unpack[PromptOptions]
    ) -> Result[Output]:
        """Runs a turn to its end."""
        return self.turn(prompt, output=output, **options).result()

    def steer(self, text: str) -> None:
        """Adds a message to the running turn, and returns once the engine has taken it."""
        self._core.send({"type": "steer", "text": text}).result()

    def cancel(self) -> bool:
        """Cancels the running turn, and says whether there was one."""
        return bool(self._core.send({"type": "cancel"}).result().get("cancelled"))

    def answer(self, id: str, verdict: Verdict) -> None:
        """Answers an `approval_requested` event by hand, under `approve="ask"`."""
        self._core.send(answer_op(id, verdict)).result()

    def configure(self, **settings: Unpack[Settings]) -> None:
        """Changes settings from the next prompt on."""
        self._core.configure(settings).result()

    def undo(self, turn: int | None = None, *, dry_run: bool = False) -> Reverted:
        """Takes back the last turn, or every turn from `turn` on: its changes, and the model's memory of it."""
        op = {"type": "undo", "turn": turn, "dry_run": dry_run}
        return Reverted.from_dict(self._core.send(op).result()["reverted"])

    def redo(self, *, dry_run: bool = False) -> Reverted:
        """Takes the last undo back."""
        op = {"type": "redo", "dry_run": dry_run}
        return Reverted.from_dict(self._core.send(op).result()["reverted"])

    def diff(self, turn: int | None = None) -> str:
        """The session's changes, or one turn's, as a patch that `git apply` takes."""
        return str(self._core.send({"type": "diff", "turn": turn}).result()["patch"])

    def apply(self) -> Restored:
        """Brings the changes in the session's worktree to the checkout."""
        return Restored.from_dict(self._core.send({"type": "apply"}).result()["applied"])

    def check(self, command: str) -> Checked:
        """Runs a line of shell, such as the project's tests, under the session's access level."""
        op = {"type": "check", "command": command}
        return Checked.from_dict(self._core.send(op).result()["checked"])

    def close(self) -> None:
        self._core.close().result()


class Turn(Generic[Output]):
    """Iterate over it for the events, or ask for its result. Leaving its `with` block cancels it."""

    def __init__(self, session: Session, turn: CoreTurn[Output]) -> None:
        self.session = session
        self.request_id = turn.state.request_id
        self._turn = turn

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self) -> Iterator[Event]:
        """Gives each event once. After the last, it raises the error of a turn that failed."""
        state, unread = self._turn.state, self._turn.state.unread
        state.follow(True)
        try:
            while not state.is_over():
                if arrival := state.arrival():
                    self._wait(arrival)
                while unread:
                    yield unread.popleft()
        finally:
            state.follow(False)
        self._turn.result()

    def result(self) -> Result[Output]:
        """Waits for the end. Raises a `KinetError` if the turn failed."""
        self._wait(self._turn.ending())
        return self._turn.result()

    def cancel(self) -> None:
        """Cancels this turn, running or queued, without waiting for its end."""
        self._turn.cancel()

    def _wait(self, future: Future[Any]) -> None:
        try:
            future.exception()
        except BaseException:
            self.cancel()
            raise
