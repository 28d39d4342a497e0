"""Runs the caller's tools and approval callback, and sends back what they return."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._tool import Tool, text_of
from ._transport import Json, spawn
from ._turn_state import TurnState
from .errors import ConflictError, InvalidRequestError, KinetError
from .events import ApprovalRequested, ToolRequested
from .spec import Answer

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Verdict: TypeAlias = bool | Literal["allow", "allow_session", "deny"] | Answer
OnApproval: TypeAlias = Callable[[ApprovalRequested], Verdict | Awaitable[Verdict]]


def answer_op(id: str, verdict: object) -> Json:
    if isinstance(verdict, bool):
        verdict = "allow" if verdict else "deny"
    if isinstance(verdict, str):
        verdict = {"decision": verdict}
    if not isinstance(verdict, Mapping):
        raise InvalidRequestError(f"An approval needs True, False, a decision or an Answer, and got {verdict!r}.")
    return {**verdict, "type": "answer", "id": id}


class Calls:
    """Each call has a thread, so that none holds up the events. A coroutine moves on to the caller's event loop."""

    def __init__(
        self, send: Callable[[Json], Future[Json]], on_approval: OnApproval | None, loop: AbstractEventLoop | None
    ) -> None:
        self.tools: dict[str, Tool[..., Any]] = {}
        self._send = send
        self._on_approval = on_approval
        self._loop = loop
        self._context = contextvars.copy_context()
        self._one_question = threading.Lock()
        # Each is cancelled once kinet no longer waits for that call.
        self._wanted: dict[tuple[type, str], Future[None]] = {}

    def start(self, request: ToolRequested | ApprovalRequested, turn: TurnState) -> None:
        if isinstance(request, ToolRequested) or (self._on_approval and not request.settled):
            wanted = self._wanted[type(request), request.id] = Future()
            spawn(self._context.copy().run, self._serve, request, turn, wanted)

    def abandon(self, key: tuple[type, str]) -> None:
        if wanted := self._wanted.pop(key, None):
            wanted.cancel()

    def abandon_all(self) -> None:
        for key in list(self._wanted):
            self.abandon(key)

    def _serve(self, request: ToolRequested | ApprovalRequested, turn: TurnState, wanted: Future[None]) -> None:
        try:
            if isinstance(request, ToolRequested):
                self._run_tool(request, wanted)
            else:
                self._ask(request, wanted)
        except BaseException as error:
            # Nothing else would answer, so the turn ends and its reader gets the exception.
            if not wanted.cancelled():
                turn.callback_error = error
                self._send({"type": "cancel", "request_id": turn.request_id})

    def _run_tool(self, request: ToolRequested, wanted: Future[None]) -> None:
        result = {"type": "tool_result", "id": request.id}
        try:
            if request.name not in self.tools:
                raise LookupError(f"the caller has no tool named {request.name}")
            output = self._awaited(self.tools[request.name].call_with(request.input), wanted)
            self._reply({**result, "output": text_of(output)}, wanted)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
            self._reply({**result, "output": problem, "failed": True}, wanted)

    def _ask(self, request: ApprovalRequested, wanted: Future[None]) -> None:
        with self._one_question:
            if self._on_approval and not wanted.cancelled():
                self._reply(answer_op(request.id, self._awaited(self._on_approval(request), wanted)), wanted)

    def _reply(self, op: Json, wanted: Future[None]) -> None:
        if not wanted.cancelled():
            error = self._send(op).exception()
            # A conflict means that the call was settled in the meantime.
            if error and not isinstance(error, ConflictError):
                raise error

    def _awaited(self, value: object, wanted: Future[None]) -> object:
        if not isinstance(value, Awaitable):
            return value
        import asyncio

        async def until_abandoned() -> object:
            loop, task = asyncio.get_running_loop(), asyncio.ensure_future(value)
            wanted.add_done_callback(lambda _: task.done() or loop.call_soon_threadsafe(task.cancel))
            return await task

        try:
            if self._loop is None:
                return asyncio.run(until_abandoned())
            return asyncio.run_coroutine_threadsafe(until_abandoned(), self._loop).result()
        except (CancelledError, asyncio.CancelledError) as cause:
            raise KinetError("The function was cancelled.") from cause
