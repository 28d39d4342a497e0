"""One exception for each kind of failure that a program would branch on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from ._result import Result


class KinetError(Exception):
    """Any failure. Its message names the cause and the fix."""

    kinds: ClassVar[tuple[str, ...]] = ("other",)

    def __init__(
        self, message: str, kind: str | None = None, retryable: bool = False, retry_at: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind or self.kinds[0]
        self.retryable = retryable
        self.retry_at = retry_at
        """When the provider said to try again, in Unix milliseconds."""
        self.result: Result[Any] | None = None
        """The text, usage and session of the turn that failed, if one ran."""


class NotInstalledError(KinetError):
    """The engine's executable, or kinet's own, is missing."""

    kinds = ("not_installed",)


class AuthError(KinetError):
    """A key, a login or a server's token is missing or was rejected."""

    kinds = ("auth",)


class RateLimitError(KinetError):
    """The provider asks for fewer requests."""

    kinds = ("rate_limited",)


class QuotaError(KinetError):
    """The account's allowance or credit is used up."""

    kinds = ("quota",)


class OverloadedError(KinetError):
    """The provider is overloaded."""

    kinds = ("overloaded",)


class NetworkError(KinetError):
    """The provider, or `kinet serve`, cannot be reached."""

    kinds = ("network",)


class InvalidRequestError(KinetError):
    """An option or a prompt was refused."""

    kinds = ("invalid_request", "unsupported", "prompt_refused")


class InputTooLargeError(KinetError):
    """The prompt or the conversation does not fit."""

    kinds = ("input_too_large",)


class SessionNotFoundError(KinetError):
    """There is no such session."""

    kinds = ("session_not_found",)


class SessionBusyError(KinetError):
    """Another process has the session open."""

    kinds = ("session_busy",)


class LimitReachedError(KinetError):
    """The turn met its limit on steps, tokens or cost."""

    kinds = ("limit_reached",)


class TurnTimeoutError(KinetError):
    """The turn met its limit on time."""

    kinds = ("timeout",)


class OutputError(KinetError):
    """The answer does not fit the schema or the `output` type."""

    kinds = ("output_schema",)


class ExitedError(KinetError):
    """The engine's process died, or kinet's did."""

    kinds = ("interrupted", "engine_exited")


class ConflictError(KinetError):
    """The request came too late, an id is taken, or an edit would be lost."""

    kinds = ("conflict",)


_BY_KIND = {kind: error for error in KinetError.__subclasses__() for kind in error.kinds}


def error_from(fields: Mapping[str, Any]) -> KinetError:
    """The exception for one of kinet's `error` objects."""
    error = _BY_KIND.get(fields["kind"], KinetError)
    return error(fields["message"], fields["kind"], fields.get("retryable", False), fields.get("retry_at"))
