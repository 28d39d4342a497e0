"""Takes jobs from a queue."""

import os
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker

from .. import find_binary
from ..spec import SessionSpec
from .attempt import HEARTBEAT_SECONDS, Attempts
from .job import FleetError
from .scratch import scratch_folder
from .store import Store
from .workflow import JobWorkflow

# Each attempt has a new session in a new clone, and makes its own patch.
SET_BY_THE_JOB = {"cwd", "id", "session", "continue_", "fork", "worktree", "checkpoints"}


def check_settings(settings: dict[str, Any]) -> None:
    if refused := sorted(settings.keys() - (SessionSpec.__annotations__.keys() - SET_BY_THE_JOB)):
        raise FleetError(
            f"--settings cannot set `{refused[0]}`. It takes a spec's fields, but no folder, session or checkpoints."
        )
    if settings.get("approve") == "ask":
        raise FleetError('Nobody can answer on a worker. In --settings, make `approve` "deny" or "allow".')


@asynccontextmanager
async def working(client: Client, queue: str, slots: int, settings: dict[str, Any], store: Store) -> AsyncIterator[str]:
    """Works for as long as the block lasts, and gives the worker's name. Attempts that it leaves are retried."""
    find_binary()
    if shutil.which("git") is None:
        raise FleetError("A worker needs git. Install it, and put it on PATH.")
    name = f"{os.getpid()}@{socket.gethostname()}"
    with scratch_folder() as scratch:
        async with Worker(
            client,
            task_queue=queue,
            identity=name,
            workflows=[JobWorkflow],
            activities=[Attempts(settings, store, scratch, name).attempt],
            max_concurrent_activities=slots,
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            # Or the worker that sees a job first would keep it from idle ones.
            disable_eager_activity_execution=True,
        ):
            yield name
