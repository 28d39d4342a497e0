"""Deals one stream of a session's events out to the turns that asked for them."""

from __future__ import annotations

from collections.abc import Callable

from ._calls import Calls
from ._transport import Json
from ._turn_state import TurnState
from .events import BY_TYPE, ApprovalRequested, Event, ToolRequested, Unknown


class Router:
    def __init__(self, claim: Callable[[str], TurnState | None], calls: Calls, told_seq: int = 0) -> None:
        self.last_seq = 0
        """Where the log is known to reach. A request from before that may have been settled long ago."""
        self._told_seq = told_seq
        self._claim = claim
        self._calls = calls
        self._turn: TurnState | None = None
        self._events: list[Event] = []
        self._requests: dict[tuple[type, str], ToolRequested | ApprovalRequested] = {}

    def route(self, messages: list[Json]) -> None:
        seq = 0
        for message in messages:
            kind = message["type"]
            event = BY_TYPE.get(kind, Unknown).from_dict(message)
            seq = event.seq or seq
            if kind == "text_delta":
                self._events.append(event)
            else:
                self._take(event)
        is_current = seq >= self.last_seq
        self.last_seq = max(seq, self.last_seq)
        if turn := self._turn:
            self._hand_over(turn)
            if is_current:
                for request in self._requests.values():
                    self._calls.start(request, turn)
                self._requests.clear()
            turn.pace.hold(turn)
        else:
            self._keep_only_news()

    def _take(self, event: Event) -> None:
        if event.type == "turn_started":
            self._keep_only_news()
            self._requests.clear()
            self._turn = self._claim(event.request_id or "")
        self._events.append(event)
        if self._turn is None:
            return
        if event.type == "tool_requested" or event.type == "approval_requested":
            self._requests[type(event), event.id] = event
        elif event.type == "tool_completed" or event.type == "approval_resolved":
            key = (ToolRequested if event.type == "tool_completed" else ApprovalRequested, event.id)
            if self._requests.pop(key, None) is None:
                self._calls.abandon(key)
        elif event.type == "turn_ended":
            turn, self._turn = self._turn, None
            self.last_seq = max(event.seq or 0, self.last_seq)
            self._hand_over(turn)
            turn.end(event)

    def _hand_over(self, turn: TurnState) -> None:
        if self._events:
            turn.add(self._events)
            self._events = []

    def _keep_only_news(self) -> None:
        """Drops other clients' turns. A notice or an undo from between turns goes to the next one, once."""
        self._events = [it for it in self._events if it.turn is None and (it.seq is None or it.seq > self._told_seq)]
