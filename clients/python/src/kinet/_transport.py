"""What the child process and the HTTP connection have in common."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from .errors import InvalidRequestError

if TYPE_CHECKING:
    from ._turn_state import TurnState

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")


class Transport(Protocol):
    """No method blocks, so that the sync and the async client can each wait in their own way."""

    opened: Future[Json]
    """Gives `session`, the id."""

    def send(self, op: Json) -> Future[Json]: ...

    def start(self, turn: TurnState, prompt: Json) -> None:
        """Sends the prompt, and gives the turn its events, or else a failure."""

    def close(self, unfinished: Sequence[TurnState]) -> Future[None]: ...


def promise() -> Future[Any]:
    """A future that stays valid when a task that awaits it is cancelled."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def fulfil(future: Future[T], work: Callable[..., T], *args: object) -> None:
    try:
        value = work(*args)
    except Exception as error:
        future.set_exception(error)
    else:
        future.set_result(value)


def spawn(work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, name="kinet", daemon=True)
    thread.start()
    return thread


def encode(message: Json) -> bytes:
    try:
        return json.dumps(message, default=_plain, allow_nan=False).encode()
    except (TypeError, ValueError) as cause:
        raise InvalidRequestError(f"A prompt or an option cannot be sent as JSON: {cause}") from cause


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not a string, a path, a number, a list or a dict")


def decode(lines: list[bytes]) -> list[Json]:
    """Parses many lines in one call, which is several times as fast as a call for each."""
    messages: list[Json] = json.loads(b"[%b]" % b",".join(lines))
    return messages


class Lines:
    """Cuts a stream of chunks into whole lines."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def add(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished.append(rest)
        return lines
