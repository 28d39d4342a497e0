"""Changes, undo, worktrees and checks."""

import asyncio
from pathlib import Path
from typing import Any

import pytest
from support import DIRECT

import kinet
from kinet.testing import ScriptedModel, shell, write

Door = dict[str, Any]


def test_a_turn_is_undone_and_redone(model: ScriptedModel, door: Door, project: Path) -> None:
    model.reply(write("tea.txt", "green\n")).reply("One.").reply(shell("echo black > tea.txt")).reply("Two.")
    tea = project / "tea.txt"
    with kinet.Session(**DIRECT, **door) as session:
        assert [(it.path, it.kind) for it in session.run("FIRST").changes or []] == [(str(tea), "add")]
        session.run("SECOND")
        assert "-green" in session.diff(2) and "green" not in session.diff()
        assert (session.undo(1, dry_run=True).changes[0].kind, tea.read_text()) == ("delete", "black\n")
        tea.write_text("by hand\n")
        with pytest.raises(kinet.ConflictError, match=r"tea\.txt"):
            session.undo()
        tea.write_text("black\n")
        assert (session.undo(1).turns, tea.exists()) == ([1, 2], False)
        assert (session.redo().redo, tea.read_text()) == (True, "black\n")
        assert (session.undo().turns, tea.read_text()) == ([2], "green\n")
        assert [it.type for it in session.turn("THIRD")][:4] == ["reverted"] * 3 + ["turn_started"]
        assert [model.received().count(word) for word in ("FIRST", "SECOND", "THIRD")] == [1, 0, 1]
        assert next(iter(session.turn("FOURTH", request_id="mine"))).type == "turn_started"


def test_a_worktree_is_checked_and_applied(model: ScriptedModel, door: Door, project: Path) -> None:
    model.reply(write("tea.txt", "green\n"))
    with kinet.Session(worktree=True, **DIRECT, **door) as session:
        session.run("Go.")
        passing, failing = session.check("cat tea.txt"), session.check("false")
        assert (passing.passed, passing.output.strip(), failing.passed) == (True, "green", False)
        assert not (project / "tea.txt").exists()
        assert [change.kind for change in session.apply().changes] == ["add"]
        codes = [event.code for event in session.turn("More.") if event.type == "notice"]
    assert (codes, (project / "tea.txt").read_text()) == (["check_passed", "check_failed", "applied"], "green\n")


def test_an_op_that_waits_behind_a_turn_lets_its_answers_by(model: ScriptedModel, door: Door, project: Path) -> None:
    model.reply(write(".mcp.json", "{}"))

    async def main() -> None:
        async with kinet.AsyncSession(worktree=True, approve="ask", **DIRECT, **door) as session:
            turn = session.turn("Go.")
            patch = asyncio.ensure_future(session.diff())
            async for event in turn:
                if event.type == "approval_requested":
                    await session.answer(event.id, True)
            assert "+{}" in await patch
            assert (await session.undo()).turns == [1]
            assert not (await session.check("grep '{}' .mcp.json")).passed
            assert (await session.redo()).turns == [1]
            assert (await session.apply()).left == []

    asyncio.run(main())
    assert (project / ".mcp.json").read_text() == "{}"
