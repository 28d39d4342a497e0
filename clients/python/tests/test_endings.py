"""Cancels, and what is left afterwards."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from typing import Any

import pytest
from support import DIRECT, ENGINES, FOREVER, eventually, processes_under, started

import kinet
from kinet.testing import ScriptedModel, call, shell

Door = dict[str, Any]


def is_sleeping(project: Path) -> bool:
    return any(command.startswith("sleep 987") for command in processes_under(project).values())


def test_a_queued_turn_is_cancelled_alone(model: ScriptedModel, door: Door) -> None:
    model.reply("Begun.", FOREVER).reply("Third.")
    with kinet.Session(**DIRECT, **door) as session:
        first, second, third = session.turn("ONE"), session.turn("SKIPPED"), session.turn("THREE")
        next(event for event in first if event.type == "text_delta")
        second.cancel()
        assert session.cancel()
        assert [turn.result().outcome for turn in (first, second, third)] == ["cancelled", "cancelled", "completed"]
        assert not session.cancel()
    assert len(model.requests()) == 2


def test_cancelling_a_task_cancels_its_turn_and_its_tool(model: ScriptedModel, door: Door) -> None:
    async def main() -> None:
        begun, ended = asyncio.Event(), asyncio.Event()

        async def wait() -> None:
            try:
                begun.set()
                await asyncio.Event().wait()
            finally:
                ended.set()

        async with kinet.AsyncSession(tools=[wait], **DIRECT, **door) as session:
            turn = session.turn("Wait.")
            task = asyncio.create_task(turn.result())
            await begun.wait()
            task.cancel()
            await ended.wait()
            assert task.cancelled() and (await turn.result()).outcome == "cancelled"
            assert (await session.run("Next.")).text == "Still here."

    model.reply(call("wait")).reply("Still here.")
    asyncio.run(main())


def test_leaving_the_block_cancels_every_turn(model: ScriptedModel, door: Door) -> None:
    model.reply("Begun.", FOREVER)
    with kinet.Session(**DIRECT, **door) as session:
        turns = [session.turn("ONE"), session.turn("TWO")]
        next(event for event in turns[0] if event.type == "text_delta")
    assert [turn.result().outcome for turn in turns] == ["cancelled"] * 2
    assert len(model.requests()) == 1


def test_ctrl_c_cancels_the_turn_and_spares_the_session(model: ScriptedModel, door: Door) -> None:
    program = f"""
import kinet
with kinet.Session(**{ {**DIRECT, **door}!r}) as session:
    turn = session.turn("Wait.")
    try:
        turn.result()
    except KeyboardInterrupt:
        print(turn.result().outcome, session.run("Next.").text)
"""
    model.reply(FOREVER).reply("Still here.")
    with started([sys.executable, "-c", program], model.env, start_new_session=True) as host:
        eventually(model.requests)
        # To the whole group, as a terminal sends it.
        os.killpg(host.pid, signal.SIGINT)
        assert host.communicate()[0] == "cancelled Still here.\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_no_process_outlives_the_block(model: ScriptedModel, project: Path, engine: str) -> None:
    model.reply(shell("sleep 987"))
    with kinet.Session(**ENGINES[engine]) as session:
        session.turn("Sleep.")
        eventually(lambda: is_sleeping(project))
    assert eventually(lambda: not processes_under(project))


@pytest.mark.parametrize("engine", ENGINES)
def test_no_process_outlives_a_killed_host(model: ScriptedModel, project: Path, engine: str) -> None:
    model.reply(shell("sleep 987"))
    with started([sys.executable, "-c", f"import kinet; kinet.run('Sleep.', **{ENGINES[engine]})"], model.env) as host:
        eventually(lambda: is_sleeping(project))
        host.kill()
    assert eventually(lambda: not processes_under(project))


def test_a_forgotten_session_is_closed(model: ScriptedModel, project: Path) -> None:
    assert kinet.Session(**DIRECT).run("Hi").outcome == "completed"
    assert eventually(lambda: not processes_under(project))


def test_the_death_of_kinet_is_an_error(model: ScriptedModel, project: Path) -> None:
    model.reply("Begun.", FOREVER)
    with kinet.Session(**DIRECT) as session:
        turn = session.turn("Wait.")
        next(event for event in turn if event.type == "text_delta")
        [pid] = [pid for pid, command in processes_under(project).items() if "--replies" in command]
        os.kill(pid, signal.SIGKILL)
        for waiting in (turn.result, session.cancel, session.turn("More.").result):
            with pytest.raises(kinet.ExitedError, match="signal 9"):
                waiting()
