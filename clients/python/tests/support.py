"""What the tests share: the real CLIs, repositories, processes and a server."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import kinet

T = TypeVar("T")

CHECKOUT = Path(__file__).resolve().parents[3]
CLIS = CHECKOUT / "fixtures/tools/node_modules/.bin"
DIRECT: dict[str, Any] = {"engine": "direct", "model": "anthropic/scripted"}
ENGINES: dict[str, dict[str, Any]] = {"direct": DIRECT, "claude": {"engine": "claude"}, "codex": {"engine": "codex"}}
FOREVER = {"pause_ms": 600_000}
# Only so that a broken test ends.
PATIENCE = 120


def eventually(look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def git(folder: Path, *arguments: str) -> str:
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    env = {"PATH": os.environ["PATH"]}
    return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def repository(folder: Path, files: Mapping[str, str]) -> Path:
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=Start")
    return folder


def processes_under(folder: Path) -> dict[int, str]:
    """The other processes whose working directory is in `folder`."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder) and int(process.name) != os.getpid():
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found


@contextmanager
def started(command: list[str], env: Mapping[str, str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, env=env, text=True, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()
                process.communicate()


@contextmanager
def serving(env: Mapping[str, str], *flags: str) -> Iterator[dict[str, Any]]:
    """Gives the options that reach a new `kinet serve`."""
    with started([kinet.find_binary(), "serve", "--json", "--port=0", *flags], env) as server:
        assert server.stdout
        address = json.loads(server.stdout.readline())
        yield {"server": address["url"], "token": address["token"]}
