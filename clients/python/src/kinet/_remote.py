"""A session on `kinet serve`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from queue import SimpleQueue

from ._calls import Calls
from ._http import Dropped, Http
from ._router import Router
from ._transport import Json, Lines, decode, encode, fulfil, promise, spawn
from ._turn_state import Pace, TurnState
from .errors import InvalidRequestError

CLOSE_SECONDS = 5
# These are answered only once a turn has got far enough, which may need a later op.
SLOW_OPS = ("steer", "undo", "redo", "diff", "apply", "check")


class Backoff:
    """Longer and longer pauses, for as long as one outage may last."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._deadline: float | None = None
        self._pause = 0.05

    def pause(self) -> bool:
        """False once the time is up."""
        self._deadline = self._deadline or time.monotonic() + self._seconds
        if time.monotonic() >= self._deadline:
            return False
        time.sleep(self._pause)
        self._pause = min(self._pause * 2, 2)
        return True


class Remote:
    """Ops go out in order from one thread. Each turn follows the log on a connection of its own."""

    def __init__(self, spec: Json, http: Http, reconnect_timeout: float, calls: Calls, pace: Pace) -> None:
        self._http = http
        self._reconnect_timeout = reconnect_timeout
        self._calls = calls
        self._pace = pace
        self._last_seq = 0
        self._closed: Future[None] = promise()
        self._outbox: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.opened: Future[Json] = promise()
        body = encode(spec)
        self._outbox.put(lambda: fulfil(self.opened, self._open, body))
        spawn(self._work)

    def send(self, op: Json) -> Future[Json]:
        reply: Future[Json] = promise()
        is_repeatable = op["type"] in ("answer", "tool_result", "configure") or "request_id" in op
        is_slow = op["type"] in SLOW_OPS
        post = (reply, self._request, "/ops", encode(op), is_repeatable, is_slow)
        if self._closed.done():
            reply.set_exception(_closed())
        else:
            self._outbox.put(lambda: spawn(fulfil, *post) if is_slow else fulfil(*post))
            self._pace.hurry(reply)
        return reply

    def start(self, turn: TurnState, prompt: Json) -> None:
        body = encode(prompt)
        self._outbox.put(lambda: self._begin(turn, body))

    def close(self, unfinished: Sequence[TurnState]) -> Future[None]:
        self._pace.hurry(self._closed)
        for turn in unfinished:
            self.send({"type": "cancel", "request_id": turn.request_id})
        spawn(self._finish, unfinished)
        return self._closed

    def _finish(self, unfinished: Sequence[TurnState]) -> None:
        wait([turn.ended for turn in unfinished], CLOSE_SECONDS)
        for turn in unfinished:
            turn.end(self._http.unreachable(Dropped("it did not confirm the cancel")))
        self._closed.set_result(None)
        self._outbox.put(None)

    def _work(self) -> None:
        while job := self._outbox.get():
            job()

    def _open(self, spec: bytes) -> Json:
        try:
            info = self._http.json("/sessions", spec)
        except Dropped as cause:
            raise self._http.unreachable(cause) from cause
        self._last_seq = info["last_seq"]
        return {"session": info["id"]}

    def _path(self, route: str) -> str:
        return f"/sessions/{self.opened.result()['session']}{route}"

    def _request(self, route: str, body: bytes | None, is_repeatable: bool = True, patient: bool = False) -> Json:
        backoff = Backoff(self._reconnect_timeout)
        while not self._closed.done():
            try:
                return self._http.json(self._path(route), body, patient)
            except Dropped as cause:
                if (cause.was_sent and not is_repeatable) or not backoff.pause():
                    raise self._http.unreachable(cause) from cause
        raise _closed()

    def _begin(self, turn: TurnState, prompt: bytes) -> None:
        router = Router({turn.request_id: turn}.get, self._calls, self._last_seq)
        try:
            # An id that the caller chose may name a turn anywhere in the log.
            after = 0 if turn.may_be_repeat else self._last_seq
            router.last_seq = self._request("", None)["last_seq"] if turn.may_be_repeat else after
            self._request("/ops", prompt)
        except Exception as error:
            turn.end(error)
        else:
            turn.ended.add_done_callback(lambda _: self._reach(router.last_seq))
            spawn(self._follow, turn, router, after)

    def _reach(self, seq: int) -> None:
        self._last_seq = max(self._last_seq, seq)

    def _follow(self, turn: TurnState, router: Router, after: int) -> None:
        backoff = Backoff(self._reconnect_timeout)
        while not turn.ended.done():
            try:
                with self._http.open(self._path(f"/events?after={after}")) as response:
                    lines = Lines()
                    while not turn.ended.done():
                        chunk = response.read1(1 << 16)
                        if not chunk:
                            raise Dropped("it closed the stream")
                        backoff.reset()
                        if events := decode([line[5:] for line in lines.add(chunk) if line.startswith(b"data:")]):
                            after = events[-1].get("seq") or after
                            router.route(events)
            except Dropped as cause:
                if not backoff.pause():
                    turn.end(self._http.unreachable(cause))
            except Exception as error:
                turn.end(error)


def _closed() -> InvalidRequestError:
    return InvalidRequestError("The session is closed. Open it again with session=ID.")
