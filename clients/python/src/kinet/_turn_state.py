"""A turn's events and its end, between the thread that receives them and whoever reads them."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from ._transport import promise
from .events import Event, TurnEnded

MAX_UNREAD_EVENTS = 4096


class Pace:
    """Lets a slow reader slow the engine, except while someone waits for what is further down the stream."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._awaited: set[Future[Any]] = set()

    def hurry(self, future: Future[Any]) -> None:
        """Keeps the stream flowing until `future` is done."""
        with self.changed:
            self._awaited.add(future)
            self.changed.notify_all()
        future.add_done_callback(self._awaited.discard)

    def hold(self, turn: TurnState) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self._awaited or not turn.is_behind())


class TurnState:
    def __init__(self, request_id: str, may_be_repeat: bool, pace: Pace) -> None:
        self.request_id = request_id
        self.may_be_repeat = may_be_repeat
        self.ended: Future[TurnEnded] = promise()
        self.callback_error: BaseException | None = None
        self.pace = pace
        self.unread: deque[Event] = deque()
        """A reader takes events from the left, with no lock."""
        self._arrival: Future[None] | None = None
        self._is_followed = False

    def add(self, events: list[Event]) -> None:
        with self.pace.changed:
            self.unread.extend(events)
            self._announce()

    def end(self, ending: TurnEnded | BaseException) -> None:
        with self.pace.changed:
            if self.ended.done():
                return
            if isinstance(ending, BaseException):
                self.ended.set_exception(ending)
            else:
                self.ended.set_result(ending)
            self._announce()

    def is_over(self) -> bool:
        """Whether every event has been read."""
        return self.ended.done() and not self.unread

    def arrival(self) -> Future[None] | None:
        """What to wait for before reading on, if anything."""
        with self.pace.changed:
            if self.unread or self.ended.done():
                return None
            if self._arrival is None:
                self._arrival = promise()
                self.pace.hurry(self._arrival)
            return self._arrival

    def follow(self, is_followed: bool) -> None:
        """Only a turn that is being iterated holds the engine back, so one that nobody reads still finishes."""
        with self.pace.changed:
            self._is_followed = is_followed
            self.pace.changed.notify_all()

    def is_behind(self) -> bool:
        return self._is_followed and len(self.unread) > MAX_UNREAD_EVENTS

    def _announce(self) -> None:
        arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.set_result(None)
