"""`kinet-fleet` against a real Temporal server."""

import asyncio
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from support import started
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client

FLEET = str(Path(sys.executable).with_name("kinet-fleet"))
ON_DIRECT = ["--engine=direct", "--model=anthropic/scripted"]


class Fleet:
    """A queue of its own, so that tests can share the server."""

    def __init__(self, address: str, folder: Path, env: dict[str, str]) -> None:
        self.address = address
        self.folder = folder
        self.clones = folder / "tmp"
        self.clones.mkdir()
        self.env = {**env, "TMPDIR": str(self.clones)}
        self._flags = [f"--address={address}", f"--queue={folder.name}"]

    @contextmanager
    def worker(self, *flags: str, **env: str) -> Iterator["subprocess.Popen[str]"]:
        with started([FLEET, "worker", *self._flags, *flags], {**self.env, **env}, stderr=subprocess.STDOUT) as worker:
            assert worker.stdout and "takes jobs" in worker.stdout.readline()
            yield worker

    def start(self, *flags: str, prompt: str = "THE-TASK") -> AbstractContextManager["subprocess.Popen[str]"]:
        own = [f"--name={self.folder.name}", f"--out={self.folder / 'out'}"]
        return started([FLEET, "run", *self._flags, *own, *flags, prompt], self.env, stderr=subprocess.STDOUT)

    def run(self, *flags: str, prompt: str = "THE-TASK") -> tuple[int, str]:
        with self.start(*flags, prompt=prompt) as run:
            printed = run.communicate()[0]
        return run.returncode, printed

    def rows(self) -> list[dict[str, Any]]:
        lines = self.folder / "out/results.jsonl"
        return [json.loads(line) for line in lines.read_text().splitlines()] if lines.exists() else []

    def histories(self) -> list[list[HistoryEvent]]:
        async def fetch() -> list[list[HistoryEvent]]:
            listed = (await Client.connect(self.address)).list_workflows(f"TaskQueue = '{self.folder.name}'")
            return [list(history.events) async for history in listed.map_histories()]

        return asyncio.run(fetch())

    def history_bytes(self) -> bytes:
        return b"".join(event.SerializeToString() for history in self.histories() for event in history)
