"""Requests to `kinet serve`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

from ._transport import Json
from .errors import InvalidRequestError, NetworkError, error_from

CONNECT_SECONDS = 10
# The server sends something on a quiet stream well within this.
SILENCE_SECONDS = 60


class Dropped(Exception):
    """The connection failed, and another might not."""

    def __init__(self, cause: object, was_sent: bool = True) -> None:
        super().__init__(str(cause))
        self.was_sent = was_sent


class Http:
    def __init__(self, server: str, token: str | None) -> None:
        try:
            self._url = urlsplit(server)
            is_sound = self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
        except ValueError:
            is_sound = False
        if not is_sound:
            raise InvalidRequestError("`server` must be a URL such as http://127.0.0.1:4747.")
        if not (token and token.isascii() and token.isprintable()):
            raise InvalidRequestError("`server` needs a `token`, on one line. `kinet serve` prints it when it starts.")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def unreachable(self, cause: Dropped) -> NetworkError:
        where = self._url.netloc.rpartition("@")[2]
        return NetworkError(f"No answer from {where}: {cause}. Check that `kinet serve` runs there.", retryable=True)

    def json(self, path: str, body: bytes | None = None, patient: bool = False) -> Json:
        with self.open(path, body, patient) as response:
            try:
                result: Json = json.loads(response.read())
            except ValueError as cause:
                raise Dropped("its answer is not JSON") from cause
            return result

    @contextmanager
    def open(self, path: str, body: bytes | None = None, patient: bool = False) -> Iterator[HTTPResponse]:
        """A GET, or a POST if there is a body. Raises the server's refusal as a typed error."""
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        connection = kind(self._url.hostname or "", self._url.port, timeout=CONNECT_SECONDS)
        was_sent = False
        try:
            connection.connect()
            connection.sock.settimeout(None if patient else SILENCE_SECONDS)
            was_sent = True
            target = f"{self._url.path.rstrip('/')}/v1{path}"
            connection.request("GET" if body is None else "POST", target, body, self._headers)
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise _refusal(response)
                yield response
        except (OSError, HTTPException) as cause:
            raise Dropped(cause, was_sent) from cause
        finally:
            connection.close()


def _refusal(response: HTTPResponse) -> Exception:
    try:
        return error_from(json.loads(response.read())["error"])
    except (ValueError, LookupError, TypeError):
        status = f"HTTP {response.status}"
        # A proxy answers so while the server behind it is away.
        if response.status >= 500:
            return Dropped(status)
        return InvalidRequestError(f"The server answered {status}, and not as kinet does. Check `server`.")
