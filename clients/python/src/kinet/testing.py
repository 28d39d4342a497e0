"""A scripted model, for tests that need no account, key or network."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Mapping
from http.client import HTTPConnection
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ._binary import find_binary
from ._record import Record
from .errors import ExitedError, InvalidRequestError

if TYPE_CHECKING:
    from typing_extensions import Self

# How an engine is found. Nothing else of this process's environment is passed on.
_KEPT = ("PATH", "KINET_CLAUDE_COMMAND", "KINET_CODEX_COMMAND")


class Message(Record):
    role: str
    text: str


class Request(Record):
    """One request to the model, in the same shape for every API."""

    api: str
    path: str
    model: str
    purpose: str
    text: str
    """All that the model read: the system prompt, the messages, and tool calls with their results."""
    system: str
    messages: list[Message]
    tools: list[str]
    body: Any
    _nested = {"messages": Message}


def call(name: str, /, **arguments: object) -> dict[str, Any]:
    """The step that calls one of your tools."""
    return {"call": {"named": {"name": name, "input": arguments}}}


def shell(command: str) -> dict[str, Any]:
    """The step that runs a command, with whichever tool the engine has for that."""
    return {"call": {"shell": {"command": command}}}


def write(path: str, content: str) -> dict[str, Any]:
    """The step that creates a file."""
    return {"call": {"write": {"path": path, "content": content}}}


class ScriptedModel:
    """A `kinet model` on loopback. Give its `env` to a session, and every engine talks to it."""

    def __init__(self) -> None:
        kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
        command = [find_binary(), "model", "--json"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=kept, start_new_session=True
        )
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            self.close()
            raise ExitedError(f"`kinet model` exited with status {self._process.returncode}. Its stderr says why.")
        started = json.loads(line)
        self.url: str = started["url"]
        self.env: dict[str, str] = {**kept, **started["env"]}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reply(self, *steps: str | Mapping[str, Any], repeat: bool = False) -> ScriptedModel:
        """Adds the reply to one request. A string is text, and a dict is any step of a scenario."""
        scripted = [{"text": step} if isinstance(step, str) else step for step in steps]
        return self.play({"version": 1, "reply": [{"steps": scripted, "repeat": repeat}]})

    def play(self, scenario: str | Mapping[str, Any]) -> ScriptedModel:
        """Adds the replies of a whole scenario, given as TOML or as a dict."""
        self._ask("POST", "/scenario", (scenario if isinstance(scenario, str) else json.dumps(scenario)).encode())
        return self

    def requests(self, *, side_requests: bool = False) -> list[Request]:
        """The conversation's requests so far. Side requests are those for titles, summaries and token counts."""
        listed = self._ask("GET", "/requests?all=true" if side_requests else "/requests")
        return [Request.from_dict(request) for request in json.loads(listed)]

    def received(self) -> str:
        """All that the model read in the latest request."""
        requests = self.requests()
        if not requests:
            raise AssertionError("The scripted model has had no request. Run a turn with its `env` first.")
        return requests[-1].text

    def close(self) -> None:
        with self._process:
            self._process.terminate()

    def _ask(self, method: str, path: str, body: bytes | None = None) -> bytes:
        connection = HTTPConnection(urlsplit(self.url).netloc)
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise InvalidRequestError(answer.decode(errors="replace"))
        return answer
