"""Run an agent turn on Claude Code, Codex or a model API, with the same rules and one event stream."""

from . import events
from ._async import AsyncSession, AsyncTurn, run_async
from ._binary import find_binary
from ._result import Result
from ._sync import Session, Turn, run
from ._tool import Tool, tool
from .errors import (
    AuthError,
    ConflictError,
    ExitedError,
    InputTooLargeError,
    InvalidRequestError,
    KinetError,
    LimitReachedError,
    NetworkError,
    NotInstalledError,
    OutputError,
    OverloadedError,
    QuotaError,
    RateLimitError,
    SessionBusyError,
    SessionNotFoundError,
    TurnTimeoutError,
)
from .events import Event
from .spec import Answer

__all__ = [
    "Answer",
    "AsyncSession",
    "AsyncTurn",
    "AuthError",
    "ConflictError",
    "Event",
    "ExitedError",
    "InputTooLargeError",
    "InvalidRequestError",
    "KinetError",
    "LimitReachedError",
    "NetworkError",
    "NotInstalledError",
    "OutputError",
    "OverloadedError",
    "QuotaError",
    "RateLimitError",
    "Result",
    "Session",
    "SessionBusyError",
    "SessionNotFoundError",
    "Tool",
    "Turn",
    "TurnTimeoutError",
    "events",
    "find_binary",
    "run",
    "run_async",
    "tool",
]
