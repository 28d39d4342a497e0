"""Sends one task to many repositories, and collects the reports."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import CancelledError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from .job import WORKFLOW, Job, Report

CALLS_AT_ONCE = 50
# Each is a long poll, and a server allows only so many.
WATCHED_AT_ONCE = 500
PASSING_FAULTS = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.RESOURCE_EXHAUSTED)


class Batch:
    """One workflow for each job and none above them, so that no history grows with the number of jobs."""

    def __init__(self, client: Client, queue: str, name: str, jobs: list[Job]) -> None:
        self._client = client
        self._queue = queue
        self._name = name
        self._jobs = jobs
        self._calls = asyncio.Semaphore(CALLS_AT_ONCE)
        self._watches = asyncio.Semaphore(WATCHED_AT_ONCE)

    async def has_workers(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        return bool((await self._client.workflow_service.describe_task_queue(request)).pollers)

    async def run(self, on_report: Callable[[int, Report], None], cancel: asyncio.Event) -> None:
        """Returns once every job has ended, which `cancel` hastens."""

        async def see_through(index: int, job: Job) -> None:
            async with self._calls:
                if cancel.is_set() and not await self._cancel(job):
                    return on_report(index, Report("cancelled"))
                await self._start(job)
            canceller = asyncio.create_task(cancel_when_asked(job))
            try:
                async with self._watches:
                    report = await self._report(job)
            finally:
                canceller.cancel()
            on_report(index, report)

        async def cancel_when_asked(job: Job) -> None:
            await cancel.wait()
            async with self._calls:
                await self._cancel(job)

        await asyncio.gather(*(see_through(index, job) for index, job in enumerate(self._jobs)))

    def _id(self, job: Job) -> str:
        """The same for the same name, repository and task, so that sending it again starts nothing."""
        digest = hashlib.sha256(json.dumps([job.repository, asdict(job.task)]).encode()).hexdigest()
        return f"kinet/{self._name}/{digest[:24]}"

    async def _start(self, job: Job) -> None:
        with suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                WORKFLOW,
                job,
                id=self._id(job),
                task_queue=self._queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                static_summary=job.repository[-200:],
            )

    async def _cancel(self, job: Job) -> bool:
        """False if Temporal has no such job."""
        try:
            await self._client.get_workflow_handle(self._id(job)).cancel()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def _report(self, job: Job) -> Report:
        while True:
            try:
                report: Report = await self._client.get_workflow_handle(self._id(job), result_type=Report).result()
            except WorkflowFailureError as error:
                if isinstance(error.cause, CancelledError):
                    return Report("cancelled")
                return Report("failed", f"Temporal ended the job: {error.cause}", "interrupted")
            except RPCError as error:
                if error.status not in PASSING_FAULTS:
                    raise
                await asyncio.sleep(1)
            else:
                return report
