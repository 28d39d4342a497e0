"""The workflow of one job. Temporal does the queueing, the retries and the waiting."""

import asyncio
from collections import Counter
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError, TimeoutError

from .job import ACTIVITY, WORKFLOW, Job, Report

# Temporal needs some bound. A turn's own is its `timeout`.
LONGEST_ATTEMPT = timedelta(days=1)
UNKNOWN_RESET_SECONDS = 15 * 60


# The sandbox would import kinet again for each job.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class JobWorkflow:
    @workflow.run
    async def run(self, job: Job) -> Report:
        spent: Counter[str] = Counter()
        waited = 0.0
        while True:
            report = await _attempt(job)
            spent.update(report.usage)
            report.usage = dict(spent)
            wait = _seconds_until_reset(report, waited)
            if wait is None or waited + wait > job.max_quota_wait:
                return report
            # An attempt that ends by itself just after a cancel swallows it.
            if workflow.cancellation_reason() is not None:
                raise asyncio.CancelledError
            waited += wait
            await workflow.sleep(wait, summary="Waiting for the quota")


async def _attempt(job: Job) -> Report:
    try:
        report: Report = await workflow.execute_activity(
            ACTIVITY,
            job,
            result_type=Report,
            start_to_close_timeout=LONGEST_ATTEMPT,
            heartbeat_timeout=timedelta(seconds=job.heartbeat_timeout),
            retry_policy=RetryPolicy(maximum_attempts=job.attempts, initial_interval=timedelta(seconds=2)),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
    except ActivityError as error:
        if isinstance(error.cause, CancelledError):
            raise
        what = "stopped answering" if isinstance(error.cause, TimeoutError) else f"failed ({error.cause})"
        problem = f"The worker of the last attempt {what}. See its log, or raise --attempts."
        return Report("failed", problem, "interrupted")
    return report


def _seconds_until_reset(report: Report, waited: float) -> float | None:
    if report.error_kind not in ("quota", "rate_limited"):
        return None
    if report.retry_at is None:
        return UNKNOWN_RESET_SECONDS if report.error_kind == "quota" else None
    # A time that keeps proving too early must not fill the history, so the least wait grows.
    wait = max(report.retry_at / 1000 - workflow.time(), min(waited, UNKNOWN_RESET_SECONDS), 1)
    # Spread out, or every job would return in the same instant.
    return wait + workflow.random().uniform(0, min(wait / 10, 60))
