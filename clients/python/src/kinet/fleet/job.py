"""What passes through Temporal, and so stays in its history."""

from dataclasses import dataclass, field
from typing import Any

WORKFLOW = "KinetJob"
ACTIVITY = "kinet_turn"

# The rest of a spec can hold a key or widen what an agent may do, so it belongs to the worker.
TASK_FIELDS = frozenset(
    {"engine", "model", "effort", "rules", "context", "memory", "discovery", "schema", "title"}
    | {"timeout", "idle_timeout", "max_steps", "max_tokens", "max_cost"}
)


class FleetError(Exception):
    """A failure that another attempt would meet too."""


@dataclass(frozen=True)
class Parcel:
    """Bytes in one of three forms."""

    text: str | None = None
    base64: str | None = None
    stored: str | None = None
    """Their SHA-256, which is their name in the store."""


@dataclass(frozen=True)
class Job:
    repository: str
    task: Parcel
    """A JSON object with `prompt` and `spec`."""
    depth: int = 1
    attempts: int = 3
    heartbeat_timeout: float = 30
    max_quota_wait: float = 86_400


@dataclass
class Report:
    outcome: str
    error: str | None = None
    error_kind: str | None = None
    retry_at: int | None = None
    usage: dict[str, Any] = field(default_factory=dict)
    base: str | None = None
    """The commit that the patch applies to."""
    patch: Parcel | None = None
    files_changed: int = 0
    answer: Parcel | None = None
    """A JSON object with `text` and `output`."""
    session: str | None = None
    worker: str | None = None
    attempt: int | None = None


def check_task_spec(spec: dict[str, Any]) -> None:
    if refused := sorted(spec.keys() - TASK_FIELDS):
        raise FleetError(
            f"A task cannot set `{refused[0]}`. It takes {', '.join(sorted(TASK_FIELDS))}. "
            "Any other field goes in the worker's --settings."
        )
