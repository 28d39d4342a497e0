"""What `kinet-fleet worker` and `kinet-fleet run` do."""

import asyncio
import json
import logging
import os
import signal
import sys
import time
from argparse import Namespace
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError

from .. import KinetError
from .batch import Batch
from .connection import DEFAULT_ADDRESS, connect, development_server
from .credentials import refuse_secrets
from .display import print_table, progress, say
from .job import TASK_FIELDS, FleetError, Job, check_task_spec
from .repository import Repository
from .results import Results
from .store import Store
from .worker import check_settings, working

DEFAULT_SLOTS = 4


def perform(flags: Namespace) -> int:
    try:
        return asyncio.run(_work(flags) if flags.command == "worker" else _run(flags))
    except (FleetError, KinetError, OSError) as error:
        say(f"kinet-fleet: {error}")
    except RPCError as error:
        say(f"kinet-fleet: Temporal refused: {error} Check --address and --namespace.")
    except (KeyboardInterrupt, asyncio.CancelledError):
        return 130
    return 2


async def _work(flags: Namespace) -> int:
    settings, store = _settings(flags), Store(flags.store)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("kinet.fleet").setLevel(logging.INFO)
    stop, slots = asyncio.Event(), flags.slots or DEFAULT_SLOTS
    async with AsyncExitStack() as stack:
        client = await _client(flags, stack, DEFAULT_ADDRESS)
        name = await stack.enter_async_context(working(client, flags.queue, slots, settings, store))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        address = client.service_client.config.target_host
        say(f"Worker {name} takes jobs from the queue {flags.queue} at {address}, {slots} at a time.")
        await stop.wait()
    return 0


async def _run(flags: Namespace) -> int:
    if not flags.dev and (flags.slots or flags.settings):
        raise FleetError("--slots and --settings belong to a worker. Give them to `kinet-fleet worker`, or add --dev.")
    settings, store, repositories = _settings(flags), Store(flags.store), _repositories(flags)
    task = store.pack(_task(flags), "The task")
    limits = (flags.depth, flags.attempts, flags.heartbeat_timeout, flags.max_quota_wait)
    jobs = [Job(str(repository), task, *limits) for repository in repositories]
    name = flags.name or f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
    # The table has each job's error.
    logging.getLogger("kinet.fleet").setLevel(logging.ERROR)
    async with AsyncExitStack() as stack:
        client = await _client(flags, stack, "127.0.0.1:0")
        batch = Batch(client, flags.queue, name, jobs)
        if flags.dev:
            await stack.enter_async_context(working(client, flags.queue, flags.slots or DEFAULT_SLOTS, settings, store))
        elif not await batch.has_workers():
            say(f"No worker takes from the queue {flags.queue} yet. The jobs wait for a `kinet-fleet worker`.")
        results = Results(flags.out or Path(f"fleet-{name}"), repositories, store)
        say(f"The run is named {name}, and its results go to {results.folder}.")
        cancel = _cancel_on_interrupt()
        with progress(len(jobs)) as advance:
            await batch.run(lambda index, report: advance(results.add(index, report)), cancel)
    print_table(results.rows())
    return 130 if cancel.is_set() else int(any(row.outcome != "completed" for row in results.rows()))


def _cancel_on_interrupt() -> asyncio.Event:
    cancel, main = asyncio.Event(), asyncio.current_task()

    def on_interrupt() -> None:
        if main and cancel.is_set():
            main.cancel()
        else:
            say("Cancelling the jobs. Press Ctrl-C again to leave without waiting.")
            cancel.set()

    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, on_interrupt)
    if main:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
    return cancel


async def _client(flags: Namespace, stack: AsyncExitStack, dev_address: str) -> Client:
    if flags.dev:
        return await stack.enter_async_context(development_server(flags.address or dev_address, flags.namespace))
    return await connect(flags.address, flags.namespace)


def _read(path: str, flag: str) -> str:
    try:
        return (sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()).decode("utf-8-sig")
    except OSError as cause:
        raise FleetError(f"{flag} {path} cannot be read: {cause.strerror}.") from cause
    except UnicodeDecodeError as cause:
        raise FleetError(f"{flag} {path} is not UTF-8. Save it in that encoding.") from cause


def _json_object(path: str | None, flag: str) -> dict[str, Any]:
    try:
        value = json.loads(_read(path, flag)) if path else {}
    except ValueError as cause:
        raise FleetError(f"{flag} {path} is not JSON: {cause}.") from cause
    if not isinstance(value, dict):
        raise FleetError(f'{flag} {path} must hold a JSON object, such as {{"max_steps": 20}}.')
    return value


def _settings(flags: Namespace) -> dict[str, Any]:
    settings = _json_object(flags.settings, "--settings")
    check_settings(settings)
    return settings


def _task(flags: Namespace) -> bytes:
    spec = _json_object(flags.spec, "--spec")
    spec.update((name, value) for name, value in vars(flags).items() if name in TASK_FIELDS and value is not None)
    check_task_spec(spec)
    prompt = _read("-", "The prompt") if flags.prompt == "-" else flags.prompt
    if not prompt.strip():
        raise FleetError("The prompt is empty. Say what to do in each repository.")
    task = json.dumps({"prompt": prompt, "spec": spec}, sort_keys=True).encode()
    refuse_secrets(task, "The task")
    return task


def _repositories(flags: Namespace) -> list[Repository]:
    lines = [line.strip() for line in _read(flags.repos, "--repos").splitlines()] if flags.repos else []
    named = [*flags.repo, *(line for line in lines if line and not line.startswith("#"))]
    if not named:
        raise FleetError("There is no repository to work on. Give --repo URL, or --repos FILE with one on each line.")
    repositories = list(dict.fromkeys(Repository.parse(text).absolute() for text in named))
    refuse_secrets(os.fsencode("\n".join(named)), "A repository's URL")
    return repositories
