"""A session in a `kinet chat --json` of our own."""

from __future__ import annotations

import os
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue

from ._binary import find_binary
from ._calls import Calls
from ._router import Router
from ._transport import Json, Lines, decode, encode, promise, spawn
from ._turn_state import Pace, TurnState
from .errors import ExitedError, KinetError, NotInstalledError, error_from

# kinet gives itself less than this to wind down.
EXIT_SECONDS = 5

default_environment: Mapping[str, str] | None = None
"""Stands in for this process's environment. The pytest fixture sets it."""


class Child:
    def __init__(self, spec: Json, env: Mapping[str, str] | None, calls: Calls, pace: Pace) -> None:
        first_line, binary = encode(spec), find_binary()
        try:
            # In a session of its own, the terminal's Ctrl-C reaches only Python, which decides what it means.
            # If we die, kinet sees that nobody reads its output, and ends.
            self._process = subprocess.Popen(
                [binary, "chat", "--json", "--replies", "--spec", "-"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=default_environment if env is None else env,
                start_new_session=True,
            )
        except OSError as cause:
            problem = f"{binary} does not start: {cause.strerror}. Install the wheel for this platform."
            raise NotInstalledError(problem) from cause
        self._pace = pace
        self._lock = threading.RLock()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._sent = 0
        self._replies: dict[int, Future[Json]] = {}
        self._turns: dict[str, TurnState] = {}
        self._router = Router(self._turns.get, calls)
        self._last_words: deque[bytes] = deque(maxlen=20)
        self._failure: BaseException | None = None
        self._exited: Future[None] = promise()
        self.opened = self._send_line(first_line)
        self._helpers = [spawn(self._write), spawn(self._read_errors)]
        spawn(self._read)

    def send(self, op: Json) -> Future[Json]:
        return self._send_line(encode(op))

    def start(self, turn: TurnState, prompt: Json) -> None:
        line = encode(prompt)
        self._turns[turn.request_id] = turn
        turn.ended.add_done_callback(lambda _: self._turns.pop(turn.request_id, None))

        def end_if_refused(reply: Future[Json]) -> None:
            if error := reply.exception():
                turn.end(error)

        self._send_line(line).add_done_callback(end_if_refused)

    def close(self, unfinished: Sequence[TurnState]) -> Future[None]:
        self._pace.hurry(self._exited)
        for turn in unfinished:
            self.send({"type": "cancel", "request_id": turn.request_id})
        self._outbox.put(None)
        if not self.opened.done():
            self._process.terminate()
        spawn(self._insist_on_exit)
        return self._exited

    def _insist_on_exit(self) -> None:
        for stop in (self._process.terminate, self._process.kill):
            with suppress(Exception):
                return self._exited.result(EXIT_SECONDS)
            stop()

    def _send_line(self, line: bytes) -> Future[Json]:
        reply: Future[Json] = promise()
        with self._lock:
            if self._failure:
                reply.set_exception(self._failure)
                return reply
            self._replies[self._sent] = reply
            self._sent += 1
            self._outbox.put(line + b"\n")
        self._pace.hurry(reply)
        return reply

    def _write(self) -> None:
        assert self._process.stdin
        # If kinet has gone, the reader says why.
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            while line := self._outbox.get():
                stdin.write(line)
                stdin.flush()

    def _read_errors(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            self._last_words.extend(stderr)

    def _read(self) -> None:
        assert self._process.stdout
        failure: BaseException | None = None
        with self._process.stdout as stdout:
            lines = Lines()
            try:
                while chunk := os.read(stdout.fileno(), 1 << 16):
                    self._take(decode(lines.add(chunk)))
            except Exception as cause:
                failure = KinetError(f"The output of {find_binary()} is not kinet's: {cause!r}. Check KINET_BINARY.")
                self._process.kill()
        status = self._process.wait()
        self._outbox.put(None)
        for helper in self._helpers:
            helper.join(1)
        said = b"".join(self._last_words).decode(errors="replace").strip()
        ending = f"kinet was killed by signal {-status}" if status < 0 else f"kinet exited with status {status}"
        self._fail(failure or ExitedError(f"{ending}. {said or 'Open the session again to go on.'}", retryable=True))

    def _take(self, messages: list[Json]) -> None:
        events = [message for message in messages if message["type"] != "reply"]
        if len(events) < len(messages):
            for message in messages:
                if message["type"] == "reply":
                    self._settle(message)
        self._router.route(events)

    def _settle(self, message: Json) -> None:
        reply = self._replies.pop(message["op"])
        if "error" in message:
            reply.set_exception(error_from(message["error"]))
            return
        if message["op"] == 0:
            self._router.last_seq = message["result"].get("last_seq", 0)
        reply.set_result(message["result"])

    def _fail(self, failure: BaseException) -> None:
        with self._lock:
            # A refused spec is the reason for all that follows.
            failure = self._failure = (self.opened.done() and self.opened.exception()) or failure
        while self._replies:
            self._replies.popitem()[1].set_exception(failure)
        for turn in list(self._turns.values()):
            turn.end(failure)
        self._exited.set_result(None)
