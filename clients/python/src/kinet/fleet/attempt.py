"""The activity: clone, run one turn, and report."""

import asyncio
import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from .. import KinetError, Result, run_async
from .checkout import Checkout, GitError
from .credentials import redacted, refuse_secrets
from .job import ACTIVITY, FleetError, Job, Report, check_task_spec
from .repository import Repository
from .store import Store

# A cancel reaches an activity only with a heartbeat.
HEARTBEAT_SECONDS = 5
TOTALS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost_usd")

log = logging.getLogger("kinet.fleet")


class Attempts:
    def __init__(self, settings: dict[str, Any], store: Store, scratch: Path, worker: str) -> None:
        self._settings = settings
        self._store = store
        self._scratch = scratch
        self._worker = worker

    @activity.defn(name=ACTIVITY)
    async def attempt(self, job: Job) -> Report:
        number = activity.info().attempt
        report = Report("failed", worker=self._worker, attempt=number)
        heart = asyncio.create_task(_beat(min(HEARTBEAT_SECONDS, job.heartbeat_timeout / 4)))
        folder = tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)
        try:
            await self._work(job, Path(folder.name), report)
            report.outcome = "completed"
        except asyncio.CancelledError:
            log.info("%r: stopped", job.repository)
            raise
        except Exception as error:
            report.error = redacted(str(error) or repr(error))[:4000]
            report.error_kind, report.retry_at, is_worth_retrying = _judge(error)
            log.warning("%r: attempt %d failed: %r", job.repository, number, report.error)
            if is_worth_retrying and number < job.attempts:
                # Benign, so that the SDK logs no traceback. With no cause, which Temporal would record unredacted.
                benign = ApplicationErrorCategory.BENIGN
                raise ApplicationError(report.error, type=report.error_kind, category=benign) from None
        else:
            log.info("%r: completed", job.repository)
        finally:
            try:
                await asyncio.to_thread(folder.cleanup)
            finally:
                heart.cancel()
        return report

    async def _work(self, job: Job, folder: Path, report: Report) -> None:
        task = json.loads(await asyncio.to_thread(self._store.unpack, job.task, "The task"))
        check_task_spec(task["spec"])
        for name, value in task["spec"].items():
            if self._settings.get(name, value) != value:
                raise FleetError(f"The worker's --settings fix `{name}`. Leave it out of the task.")
        checkout = Checkout(folder, Repository.parse(job.repository))
        await checkout.clone(job.depth)
        report.base = checkout.base
        # Temporal's own key would let an agent send jobs.
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        # The job makes its own patch.
        spec = {**task["spec"], **self._settings, "checkpoints": False}
        try:
            result = await run_async(task["prompt"], **spec, cwd=checkout.tree, env=env)
        except KinetError as error:
            if error.result:
                _note(error.result, report)
            raise
        _note(result, report)
        if result.outcome != "completed":
            raise KinetError("kinet was told to stop from outside the fleet.", "interrupted", retryable=True)
        answer = json.dumps({"text": result.text, "output": result.output}).encode()
        refuse_secrets(answer, "The answer")
        report.answer = await asyncio.to_thread(self._store.pack, answer, "The answer")
        patch, files_changed = await checkout.patch()
        refuse_secrets(patch, "The patch")
        report.patch = await asyncio.to_thread(self._store.pack, patch, "The patch")
        report.files_changed = files_changed


def _note(result: Result[Any], report: Report) -> None:
    report.session = result.session
    report.usage = {name: value for name, value in result.usage.to_dict().items() if name in TOTALS}


def _judge(error: Exception) -> tuple[str, int | None, bool]:
    """Its kind, when the provider takes requests again, and whether to retry at once."""
    if isinstance(error, KinetError):
        # The workflow waits those out, with no slot held and no attempt used.
        must_wait = error.kind == "quota" or (error.kind == "rate_limited" and error.retry_at is not None)
        return error.kind, error.retry_at, not must_wait and (error.retryable or error.kind == "engine_exited")
    if isinstance(error, FleetError):
        return "invalid_request", None, False
    return "git" if isinstance(error, GitError) else "other", None, True


async def _beat(seconds: float) -> None:
    """From a timer, since a command can be silent for minutes."""
    while True:
        activity.heartbeat()
        await asyncio.sleep(seconds)
