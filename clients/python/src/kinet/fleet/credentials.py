"""Keeps keys out of Temporal's history. kinet redacts its own events, but a task and a patch do not pass through it."""

import os
import re

from .job import FleetError

_SECRET_NAME = re.compile(r"(^|_)(API)?(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Not a setting such as `true`, a plain word or a path.
_SECRET_VALUE = re.compile(r"(?![a-z]+$|/).{8,}", re.DOTALL)


def _secrets() -> dict[str, str]:
    return {name: it for name, it in os.environ.items() if _SECRET_NAME.search(name) and _SECRET_VALUE.match(it)}


def refuse_secrets(data: bytes, what: str) -> None:
    for name, value in _secrets().items():
        if os.fsencode(value) in data:
            raise FleetError(f"{what} holds the value of {name}, so it was not sent. Keep that key out of it.")


def redacted(message: str) -> str:
    for value in _secrets().values():
        message = message.replace(value, "[redacted]")
    return re.sub(r"(https?://)[^/\s]+@", r"\1[redacted]@", message)
