"""The flags of `kinet-fleet`."""

import math
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from .job import Job

# Temporal's counts and durations overflow somewhere above this.
LARGEST = 10**9


def _number(kind: type[int] | type[float], least: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= LARGEST:
            raise ArgumentTypeError(f"give a {'whole ' * (kind is int)}number from {least} to {LARGEST:,}")
        return value

    return parse


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,100}", text):
        raise ArgumentTypeError("give up to 100 letters, digits, dots, dashes and underscores")
    return text


def _add_shared(command: ArgumentParser, dev: str, worker_title: str) -> None:
    add = command.add_argument_group("Temporal").add_argument
    add("--dev", action="store_true", help=dev)
    add("--address", metavar="HOST:PORT", help="the server (default: TEMPORAL_ADDRESS, or 127.0.0.1:7233)")
    add("--namespace", metavar="NAME", help="the namespace (default: TEMPORAL_NAMESPACE, or default)")
    add("--queue", metavar="NAME", type=_name, default="kinet", help="the task queue (default: %(default)s)")
    add("--store", metavar="URL", help="a shared folder, or a URL such as s3://bucket/fleet, for what is too large")
    add = command.add_argument_group(worker_title).add_argument
    add("--slots", metavar="N", type=_number(int, 1), help="jobs at a time (default: 4)")
    add("--settings", metavar="FILE", help="a spec in JSON for every job: access, network, mcp_servers and so on")


def _add_run(run: ArgumentParser) -> None:
    run.add_argument("prompt", help="what to do in each repository, or - for standard input")
    add = run.add_argument_group("repositories and results").add_argument
    add("--repo", metavar="URL", action="append", default=[], help="a URL or a path, with an optional #BRANCH; repeats")
    add("--repos", metavar="FILE", help="a file with one repository on each line")
    add("--out", metavar="DIR", type=Path, help="where patches and results.jsonl go (default: fleet-NAME)")
    add("--name", type=_name, help="the run's name; the same name and task again collect its jobs, and repeat none")
    add = run.add_argument_group("the task").add_argument
    add("-e", "--engine", help="the engine, such as claude, codex or direct")
    add("-m", "--model", help="the model")
    add("--effort", metavar="LEVEL", help="how hard the model thinks")
    add("--rules", metavar="TEXT", action="append", help="a rule for every job; repeats")
    add("--timeout", metavar="S", type=_number(float, 1), help="seconds for each turn")
    add("--max-steps", metavar="N", type=_number(int, 1), help="model requests for each turn")
    add("--max-cost", metavar="USD", type=_number(float, 0), help="cost for each turn")
    add("--spec", metavar="FILE", help="these and further fields, in JSON")
    add = run.add_argument_group("each job").add_argument
    for flag, metavar, kind, default, meaning in [
        ("--depth", "N", _number(int, 0), Job.depth, "commits to clone, or 0 for all"),
        ("--attempts", "N", _number(int, 1), Job.attempts, "tries after a passing failure, the first included"),
        ("--heartbeat-timeout", "S", _number(float, 1), Job.heartbeat_timeout, "silence after which a worker is lost"),
        ("--max-quota-wait", "S", _number(float, 0), Job.max_quota_wait, "seconds to wait for a quota, in all"),
    ]:
        add(flag, metavar=metavar, type=kind, default=default, help=f"{meaning} (default: %(default)s)")


def main() -> int:
    parser = ArgumentParser(prog="kinet-fleet", description="Run one task in many repositories, on Temporal.")
    commands = parser.add_subparsers(dest="command", required=True)
    worker = commands.add_parser("worker", help="take jobs until stopped")
    _add_shared(worker, "also start Temporal's development server", "the worker")
    run = commands.add_parser("run", help="send a task, and collect the patches", usage="%(prog)s [options] PROMPT")
    _add_run(run)
    _add_shared(run, "start Temporal's development server and a worker, for this run alone", "the worker of --dev")
    flags = parser.parse_args()
    if not all(map(find_spec, ("temporalio", "fsspec", "rich"))):
        print("kinet-fleet: Temporal's SDK is missing. Run: pip install 'kinet[temporal]'", file=sys.stderr)
        return 2
    from .commands import perform

    return perform(flags)
