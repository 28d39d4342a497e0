"""A session as futures. The sync and the async client differ only in how they wait for them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Generic

from ._calls import Calls
from ._child import Child
from ._result import Output, Result, result_of
from ._tool import Tool
from ._transport import Json, Transport
from ._turn_state import Pace, TurnState
from .errors import InvalidRequestError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from pydantic import TypeAdapter

RECONNECT_SECONDS = 60


class Core:
    def __init__(self, options: Mapping[str, Any], loop: AbstractEventLoop | None = None) -> None:
        spec = dict(options)
        on_approval, env, server, token = (spec.pop(key, None) for key in ("on_approval", "env", "server", "token"))
        reconnect_timeout = spec.pop("reconnect_timeout", None)
        spec["approve"] = spec.get("approve") or ("ask" if on_approval else "deny")
        if on_approval and spec["approve"] != "ask":
            raise InvalidRequestError(f"With approve={spec['approve']!r}, `on_approval` is never asked. Give only one.")
        self._pace = Pace()
        self._calls = Calls(lambda op: self._transport.send(op), on_approval, loop)
        self._turns: dict[str, TurnState] = {}
        self._closed: Future[None] | None = None
        self._transport: Transport
        if server is None:
            if token is not None or reconnect_timeout is not None:
                raise InvalidRequestError("`token` and `reconnect_timeout` are for a server. Give `server` too.")
            self._transport = Child(self._on_the_wire(spec), env, self._calls, self._pace)
        else:
            from ._http import Http
            from ._remote import Remote

            if env is not None:
                raise InvalidRequestError("A server has its own environment. Give `env` or `server`, but not both.")
            patience = RECONNECT_SECONDS if reconnect_timeout is None else reconnect_timeout
            self._transport = Remote(self._on_the_wire(spec), Http(server, token), patience, self._calls, self._pace)
        self.opened = self._transport.opened

    def send(self, op: Json) -> Future[Json]:
        self._require_open()
        return self._transport.send(op)

    def configure(self, settings: Mapping[str, Any]) -> Future[Json]:
        return self.send({**self._on_the_wire(settings), "type": "configure"})

    def start(self, text: str, output: type[Output] | None, options: Mapping[str, Any]) -> CoreTurn[Output]:
        self._require_open()
        chosen_id = options.get("request_id")
        state = TurnState(chosen_id or os.urandom(16).hex(), bool(chosen_id), self._pace)
        prompt = {**options, "type": "prompt", "text": text, "request_id": state.request_id}
        adapter = None
        if output is not None:
            if options.get("schema") is not None:
                raise InvalidRequestError("`output` makes a schema of its own. Give it or `schema`, but not both.")
            adapter, prompt["schema"] = _described(output)
        # A turn ends under this lock, so one that has ended is forgotten by now.
        with self._pace.changed:
            if chosen_id in self._turns:
                raise InvalidRequestError(f"The turn {chosen_id!r} is still running. Read the Turn that you have.")
            self._transport.start(state, prompt)
            self._turns[state.request_id] = state
        state.ended.add_done_callback(lambda _: self._turns.pop(state.request_id, None))
        return CoreTurn(self._transport, state, adapter)

    def close(self) -> Future[None]:
        if self._closed is None:
            # The last first, so that no queued turn starts when the one before it ends.
            self._closed = self._transport.close(list(self._turns.values())[::-1])
            self._calls.abandon_all()
        return self._closed

    def _require_open(self) -> None:
        if self._closed:
            raise InvalidRequestError("The session is closed. Open it again with session=ID.")

    def _on_the_wire(self, settings: Mapping[str, Any]) -> Json:
        fields = {"continue" if key == "continue_" else key: it for key, it in settings.items() if it is not None}
        if "tools" in fields:
            if callable(fields["tools"]):
                raise InvalidRequestError("`tools` is a list. Write tools=[function].")
            tools = [it if isinstance(it, Tool) else Tool(it) for it in fields["tools"]]
            # Earlier tools stay known, since a turn that is already queued may call them.
            self._calls.tools.update((tool.name, tool) for tool in tools)
            fields["tools"] = [tool.spec for tool in tools]
        return fields


class CoreTurn(Generic[Output]):
    def __init__(self, transport: Transport, state: TurnState, output: TypeAdapter[Output] | None) -> None:
        self.state = state
        self._transport = transport
        self._output = output

    def ending(self) -> Future[Any]:
        self.state.pace.hurry(self.state.ended)
        return self.state.ended

    def cancel(self) -> None:
        if not self.state.ended.done():
            self._transport.send({"type": "cancel", "request_id": self.state.request_id})

    def result(self) -> Result[Output]:
        """For a turn that has ended."""
        ended = self.state.ended.result()
        if self.state.callback_error:
            raise self.state.callback_error
        return result_of(ended, self._output)


def _described(output: type[Output]) -> tuple[TypeAdapter[Output], Json]:
    import pydantic

    if isinstance(output, dict):
        raise InvalidRequestError("`output` takes a type, such as a pydantic model. Give a JSON Schema as `schema`.")
    try:
        adapter = pydantic.TypeAdapter(output)
        return adapter, adapter.json_schema()
    except pydantic.PydanticUserError as cause:
        raise InvalidRequestError(f"`output` needs a type that JSON can hold: {cause}") from cause
