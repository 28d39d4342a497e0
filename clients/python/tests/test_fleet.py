import json
import os
import shlex
import signal
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from fleet_rig import FLEET, ON_DIRECT, Fleet
from support import FOREVER, eventually, git, processes_under, repository, started

import kinet
from kinet.testing import ScriptedModel, shell, write


@pytest.fixture(scope="module")
def temporal(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The server of a `worker --dev` whose own queue stays empty. It must not outlive a kill of that worker."""
    home = tmp_path_factory.mktemp("temporal")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), "KINET_BINARY": kinet.find_binary()}
    with started([FLEET, "worker", "--dev", f"--address={address}"], env, cwd=home, stderr=subprocess.STDOUT) as dev:
        assert dev.stdout and "takes jobs" in dev.stdout.readline()
        yield address
        dev.kill()
    assert eventually(lambda: not processes_under(home))


@pytest.fixture
def fleet(temporal: str, model: ScriptedModel, tmp_path: Path) -> Fleet:
    return Fleet(temporal, tmp_path, model.env)


@pytest.fixture
def shop(tmp_path: Path) -> list[str]:
    return [*ON_DIRECT, f"--repo={repository(tmp_path / 'shop', {'a.txt': 'a'})}"]


def test_fifty_jobs_end_once_though_a_worker_is_killed(fleet: Fleet, tmp_path: Path) -> None:
    origins = [repository(tmp_path / f"repos/r{number}", {"id": f"{number}\n"}) for number in range(50)]
    (tmp_path / "repos.txt").write_text("# All of them\r\n" + "".join(f"{origin}\r\n" for origin in origins))
    # A fixture CLI plays the scenario anew for each conversation, which one scripted model cannot do for two workers.
    # Appending shows whether a retry began with a fresh clone.
    work = 'cat id >>copy; if [ -e "$STALL" ]; then sleep 987; fi'
    (tmp_path / "play.toml").write_text(f"version = 1\n[[reply]]\nsteps = [{{ call.shell.command = '{work}' }}]")
    fixture = [kinet.find_binary(), "fixture", "claude", "--scenario", str(tmp_path / "play.toml")]
    fleet.env["KINET_CLAUDE_COMMAND"] = shlex.join(fixture)
    (tmp_path / "full.json").write_text('{"access": "full"}')
    slots = ["--slots=2", f"--settings={tmp_path / 'full.json'}"]
    flags = ["--engine=claude", f"--repos={tmp_path / 'repos.txt'}", "--heartbeat-timeout=5"]

    with (
        fleet.worker(*slots, STALL=str(tmp_path / "stall")) as doomed,
        fleet.worker(*slots) as survivor,
        fleet.start(*flags) as run,
    ):
        eventually(lambda: any(row["worker"].startswith(f"{doomed.pid}@") for row in fleet.rows()))
        (tmp_path / "stall").touch()
        stalled = eventually(
            lambda: [pid for pid, it in processes_under(fleet.clones).items() if it.startswith("sleep 987")]
        )
        broken_off = Path(f"/proc/{stalled[0]}/cwd").readlink().name
        doomed.kill()
        printed = run.communicate()[0]
    assert run.returncode == 0 and "50 completed" in printed, printed

    rows = {Path(row["repository"]).name: row for row in fleet.rows()}
    assert len(rows) == len(fleet.rows()) == 50
    assert rows[broken_off]["attempt"] > 1 and rows[broken_off]["worker"].startswith(f"{survivor.pid}@")
    for number, origin in enumerate(origins):
        git(origin, "apply", str(tmp_path / "out" / rows[origin.name]["patch"]))
        assert (git(origin, "status", "--short"), (origin / "copy").read_text()) == ("?? copy\n", f"{number}\n")
    ends = [sum(it.HasField("activity_task_completed_event_attributes") for it in one) for one in fleet.histories()]
    assert ends == [1] * 50
    assert not processes_under(fleet.clones)
    with fleet.worker():
        assert len(list(fleet.clones.glob("kinet-fleet-*"))) == 1


def test_a_job_reports_and_is_not_repeated(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    model.reply(shell("echo is:${TEMPORAL_OWN:-unset}")).reply(write("new", "1\n")).reply("Written.")
    with fleet.worker(TEMPORAL_OWN="set"):
        assert [fleet.run(*shop, "--rules=THE-RULE")[0] for _ in range(2)] == [0, 0]
    [row] = fleet.rows()
    assert (row["text"], row["files_changed"], row["usage"]["output_tokens"]) == ("Written.", 1, 30)
    assert row["base"] == git(fleet.folder / "shop", "rev-parse", "HEAD").strip()
    assert len(model.requests()) == 3 and all(it in model.received() for it in ("THE-TASK", "THE-RULE", "is:unset"))


def test_a_bad_key_is_not_retried_or_recorded(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    key = "sk-made-up-0123456789"
    model.reply({"error": {"status": 401, "message": f"[bold]{key}[/x] \x1b]0;title\x07"}}, repeat=True)
    with fleet.worker(ANTHROPIC_API_KEY=key):
        status, printed = fleet.run(*shop)
    assert (status, fleet.rows()[0]["error"]["kind"], len(model.requests())) == (1, "auth", 1)
    assert "[bold]" in printed and "\x1b" not in printed
    assert b"THE-TASK" in fleet.history_bytes() and key.encode() not in fleet.history_bytes()


def test_a_patch_that_holds_a_key_is_withheld(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    model.reply(write("leak", "made-up-0123456789"))
    with fleet.worker(DEPLOY_TOKEN="made-up-0123456789"):
        status, printed = fleet.run(*shop)
    assert status == 1 and "DEPLOY_TOKEN" in printed
    assert b"DEPLOY_TOKEN" in fleet.history_bytes() and b"made-up-0123456789" not in fleet.history_bytes()


def test_a_quota_is_waited_out_with_no_attempt_used(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    empty = {"error": {"status": 402, "message": "None left", "retry_after": 1}}
    model.reply(write("first", "1")).reply(empty).reply(write("second", "2"))
    with fleet.worker():
        assert fleet.run(*shop, "--attempts=1")[0] == 0
        [row], [history] = fleet.rows(), fleet.histories()
        assert (row["files_changed"], row["usage"]["output_tokens"]) == (1, 30)
        assert sum(event.HasField("timer_fired_event_attributes") for event in history) == 1
        model.reply(empty)
        assert fleet.run(*shop, "--max-quota-wait=0", prompt="Another")[0] == 1
    assert fleet.rows()[0]["error"]["kind"] == "quota"


def test_a_clone_that_fails_is_retried(fleet: Fleet) -> None:
    with fleet.worker() as worker:
        assert fleet.run(f"--repo={fleet.folder / 'missing'}", "--attempts=2")[0] == 1
        worker.terminate()
        logged = worker.communicate()[0]
    assert "attempt 2 failed" in logged and "Traceback" not in logged
    assert [(row["error"]["kind"], row["attempt"]) for row in fleet.rows()] == [("git", 2)]


def test_what_is_large_goes_to_the_store(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    store, prompt = f"--store={fleet.folder / 'store'}", "word " * 20_000
    model.reply(shell("seq 500000 >numbers"))
    with fleet.worker(store):
        assert fleet.run(*shop, store, prompt=prompt)[0] == 0
    assert (fleet.folder / "out/1-shop.patch").read_text().endswith("+499999\n+500000\n")
    assert prompt.strip() in model.received() and 0 < len(fleet.history_bytes()) < 20_000


def test_ctrl_c_cancels_running_and_queued_jobs(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    model.reply(shell("sleep 987"), repeat=True)
    other = f"--repo={repository(fleet.folder / 'other', {'b': 'b'})}"
    with fleet.worker("--slots=1"), fleet.start(*shop, other, "--heartbeat-timeout=4") as run:
        eventually(lambda: any(it.startswith("sleep 987") for it in processes_under(fleet.clones).values()))
        run.send_signal(signal.SIGINT)
        assert "2 cancelled" in run.communicate()[0] and run.returncode == 130
        assert eventually(lambda: not processes_under(fleet.clones))
    assert len(model.requests()) == 1


def test_a_stopped_worker_hands_its_job_on(model: ScriptedModel, fleet: Fleet, shop: list[str]) -> None:
    model.reply(FOREVER).reply("Second try.")
    with fleet.start(*shop, "--heartbeat-timeout=1000") as run:
        with fleet.worker() as first:
            eventually(model.requests)
        with fleet.worker():
            run.communicate()
    assert (first.returncode, [(row["text"], row["attempt"]) for row in fleet.rows()]) == (0, [("Second try.", 2)])


def test_a_task_cannot_widen_access_or_carry_a_key(fleet: Fleet, shop: list[str]) -> None:
    (fleet.folder / "spec.json").write_text(json.dumps({"access": "full"}))
    status, printed = fleet.run(*shop, f"--spec={fleet.folder / 'spec.json'}")
    assert status == 2 and "`access`" in printed
    fleet.env["DEPLOY_TOKEN"] = "made-up-0123456789"
    status, printed = fleet.run(*shop, prompt="Use made-up-0123456789")
    assert status == 2 and "DEPLOY_TOKEN" in printed and fleet.histories() == []
