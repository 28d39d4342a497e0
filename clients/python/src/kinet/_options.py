"""The keyword arguments of `run` and of a session, for type checkers. kinet itself checks them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._calls import OnApproval
from .spec import SessionSpec


class Settings(SessionSpec, total=False):
    """What `configure` takes. kinet refuses by name a field that cannot change."""

    tools: Sequence[Callable[..., Any]]
    """Functions that the agent may call."""


class Options(Settings, total=False):
    on_approval: OnApproval | None
    """Decides each approval. Without it they are denied, unless `approve` says otherwise."""
    env: Mapping[str, str] | None
    """The whole environment of kinet and its engines, as in `subprocess`."""
    server: str | None
    """The URL of a `kinet serve` to use, in place of a child process."""
    token: str | None
    """That server's token."""
    reconnect_timeout: float
    """How many seconds that server may stay out of reach."""
