"""The installed wheel, and what it makes of a later kinet's output."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest
from support import CHECKOUT, DIRECT

import kinet
from kinet.testing import ScriptedModel


def test_the_wheel_holds_the_binary_and_the_licences(model: ScriptedModel) -> None:
    assert not Path(kinet.__file__).is_relative_to(CHECKOUT), "install the wheel, as .ci/python does"
    command = Path(sys.executable).with_name("kinet")
    with command.open("rb") as file:
        assert file.read(4) == b"\x7fELF"
    printed = subprocess.check_output([command, "--version"], env=model.env, text=True)
    assert printed == f"kinet {importlib.metadata.version('kinet')}\n"
    licences = {
        file.name: file.read_text() for file in importlib.metadata.files("kinet") or [] if "LICENSE" in file.name
    }
    assert licences == {name: (CHECKOUT / name).read_text() for name in ("LICENSE-APACHE", "LICENSE-MIT")}


def test_the_installed_command_runs_the_demo(model: ScriptedModel, project: Path) -> None:
    command = Path(sys.executable).with_name("kinet")
    assert "Where each block landed" in subprocess.check_output(
        [command, "demo"], cwd=project, env=model.env, text=True
    )


def test_a_plain_turn_imports_nothing_heavy(model: ScriptedModel, project: Path) -> None:
    program = f"import kinet, sys; kinet.run('Hi', **{DIRECT}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], env=model.env, text=True).split()
    assert "kinet" in modules and not {"asyncio", "pydantic", "http.client", "temporalio"} & set(modules)


def test_the_fixture_hides_the_real_environment(
    model: ScriptedModel, project: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("PRIVATE", "made-up")
    model.reply({"call": {"shell": {"command": "echo is:${PRIVATE:-unset}"}}})
    kinet.run("Go.", **DIRECT)
    assert "is:unset" in model.received()
    with pytest.raises(kinet.InvalidRequestError, match="txet"):
        model.reply({"txet": "Hi"})


def use_script(folder: Path, monkeypatch: pytest.MonkeyPatch, script: str) -> None:
    (folder / "kinet").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "kinet").chmod(0o755)
    monkeypatch.setenv("KINET_BINARY", str(folder / "kinet"))


def test_unknown_events_fields_and_kinds_pass(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    script = """
read -r spec; echo '{"type":"reply","op":0,"result":{"session":"s"}}'; read -r prompt
echo '{"type":"turn_started","seq":1,"session":"s","request_id":"r","colour":"red"}'
echo '{"type":"invented","seq":2,"session":"s"}'
echo '{"type":"turn_ended","seq":3,"session":"s","outcome":"failed","error":{"kind":"novel","message":"No."}}'
"""
    use_script(tmp_path, monkeypatch, script)
    seen: list[kinet.Event] = []
    with kinet.Session() as session, pytest.raises(kinet.KinetError) as raised:
        seen.extend(session.turn("Hi", request_id="r"))
    assert seen[0].to_dict()["colour"] == "red" and isinstance(seen[1], kinet.events.Unknown)
    assert (type(raised.value), raised.value.kind) == (kinet.KinetError, "novel")


def test_a_call_from_before_the_session_opened_is_not_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    # The replay stops at the request until the client has seen it.
    script = """
read -r spec; echo '{"type":"reply","op":0,"result":{"session":"s","last_seq":4}}'; read -r prompt
echo '{"type":"turn_started","seq":1,"session":"s","request_id":"r"}'
echo '{"type":"tool_requested","seq":2,"session":"s","id":"t","name":"charge","input":{}}'
read -r configure; echo '{"type":"reply","op":2,"result":{}}'
echo '{"type":"tool_completed","seq":3,"session":"s","id":"t","status":"ok"}'
echo '{"type":"turn_ended","seq":4,"session":"s","outcome":"completed"}'; cat >/dev/null
"""
    use_script(tmp_path, monkeypatch, script)
    charges: list[int] = []
    with kinet.Session(tools=[kinet.tool(lambda: charges.append(1), name="charge")]) as session:
        for event in session.turn("Pay.", request_id="r"):
            if event.type == "tool_requested":
                session.configure()
    assert charges == []


@pytest.mark.parametrize(("script", "words"), [("echo Hello", "KINET_BINARY"), ("echo Ouch >&2; exit 3", "3. Ouch")])
def test_a_wrong_binary_is_named(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, script: str, words: str) -> None:
    use_script(tmp_path, monkeypatch, script)
    with pytest.raises(kinet.KinetError, match=words):
        kinet.run("Hi")
    (tmp_path / "kinet").unlink()
    with pytest.raises(kinet.NotInstalledError, match="KINET_BINARY"):
        kinet.run("Hi")
