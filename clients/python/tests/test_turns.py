import asyncio
import datetime
import pickle
from pathlib import Path
from typing import Any

import pytest
from pydantic import BaseModel, ConfigDict, field_validator
from support import DIRECT, FOREVER

import kinet
from kinet import events
from kinet._turn_state import MAX_UNREAD_EVENTS
from kinet.testing import ScriptedModel, call, write

Door = dict[str, Any]


def test_the_three_blocks_and_the_prompt_reach_the_model_once(model: ScriptedModel, door: Door) -> None:
    model.reply("It is a shop.")
    prompt = '--what\nis "this"? \u2028 é 🦀'
    result = kinet.run(prompt, rules="RULE", context=["FIRST", "SECOND"], memory="RECALL", **DIRECT, **door)
    assert (result.text, result.outcome, result.usage.output_tokens) == ("It is a shop.", "completed", 10)
    assert [model.received().count(word) for word in ("RULE", "FIRST", "SECOND", "RECALL", prompt)] == [1] * 5


def test_events_are_typed_all_the_way_down(model: ScriptedModel, door: Door, project: Path) -> None:
    model.reply(write("new.txt", "hello\n")).reply("Two words.")
    with kinet.Session(cwd=project, **DIRECT, **door) as session:
        seen = list(session.turn("Write."))
    assert isinstance(seen[0], events.TurnStarted) and isinstance(seen[-1], events.TurnEnded)
    assert "".join(event.text for event in seen if event.type == "text_delta") == "Two words."
    [done] = [event for event in seen if event.type == "tool_completed"]
    assert (done.changes[0].kind, done.changes[0].from_, done.truncated) == ("add", None, False)
    assert done.to_dict()["changes"][0]["path"] == str(project / "new.txt")
    assert {event.session for event in seen} == {session.id}


def test_a_session_remembers_is_configured_and_resumes(model: ScriptedModel, door: Door) -> None:
    with kinet.Session(rules="OLD-RULE", **DIRECT, **door) as session:
        session.run("FIRST-PROMPT")
        session.configure(rules="NEW-RULE")
        session.run("SECOND-PROMPT")
        assert "NEW-RULE" in model.received() and "OLD-RULE" not in model.received()
    assert kinet.run("THIRD-PROMPT", session=session.id, **door).session == session.id
    assert kinet.run("Go on.", continue_=True, **door).session == session.id
    assert all(f"{word}-PROMPT" in model.received() for word in ("FIRST", "SECOND", "THIRD"))


def test_queued_turns_get_their_own_events_in_any_order(model: ScriptedModel, door: Door) -> None:
    words = "word " * (3 * MAX_UNREAD_EVENTS)
    model.reply(words).reply("Second.")
    with kinet.Session(**DIRECT, **door) as session:
        first, second = session.turn("One"), session.turn("Two")
        half_read = iter(first)
        assert next(half_read).type == "turn_started"
        assert second.result().text == "Second."
        assert "".join(event.text for event in half_read if event.type == "text_delta") == words


def test_a_steer_reaches_the_model(model: ScriptedModel, door: Door) -> None:
    model.reply("Working.", {"pause_ms": 300}, {"call": {"read": {"path": "README.md"}}}, repeat=True)
    with kinet.Session(**DIRECT, **door) as session:
        turn = session.turn("Go.")
        next(event for event in turn if event.type == "text_delta")
        session.steer("USE-TABS")
        model.reply("Steered.")
        turn.result()
    assert model.received().count("USE-TABS") == 1


def test_a_repeated_request_id_runs_nothing_again(model: ScriptedModel, door: Door) -> None:
    charges = []

    def charge() -> None:
        charges.append(1)

    model.reply(call("charge")).reply("Charged.")
    with kinet.Session(tools=[charge], **DIRECT, **door) as session:
        texts = [session.run("Pay.", request_id="order-7").text for _ in range(2)]
    with kinet.Session(tools=[charge], session=session.id, **door) as session:
        texts.append(session.run("Pay.", request_id="order-7").text)
        assert (texts, charges, len(model.requests())) == (["Charged."] * 3, [1], 2)
        assert session.run("Something new.").text == "Done."


class Plan(BaseModel):
    model_config = ConfigDict(strict=True)
    due: datetime.date

    @field_validator("due")
    @classmethod
    def is_a_weekday(cls, due: datetime.date) -> datetime.date:
        assert due.weekday() < 5, "not at the weekend"
        return due


def test_typed_output(model: ScriptedModel, door: Door) -> None:
    model.reply('{"due": "2030-01-02"}').reply('{"due": "2030-01-05"}')
    assert kinet.run("Plan.", output=Plan, **DIRECT, **door).output.due == datetime.date(2030, 1, 2)
    assert '"due"' in model.received()
    with pytest.raises(kinet.OutputError, match="not at the weekend"):
        kinet.run("Plan.", output=Plan, **DIRECT, **door)


def test_a_failed_turn_raises_after_its_last_event(model: ScriptedModel, door: Door) -> None:
    model.reply({"error": {"status": 401, "message": "Bad key"}})
    seen = []
    with kinet.Session(**DIRECT, **door) as session:
        with pytest.raises(kinet.AuthError) as raised:
            for event in session.turn("Hi"):
                seen.append(event.type)
        assert session.run("Again").outcome == "completed"
    error = pickle.loads(pickle.dumps(raised.value))
    assert (seen[-1], error.kind, error.retryable, error.result.session) == ("turn_ended", "auth", False, session.id)


def test_a_limit_has_its_own_error(model: ScriptedModel, door: Door) -> None:
    model.reply(FOREVER)
    with pytest.raises(kinet.TurnTimeoutError):
        kinet.run("Hi", timeout=0.2, **DIRECT, **door)


def test_bad_options_are_refused_by_name(model: ScriptedModel, door: Door) -> None:
    misspelt: dict[str, Any] = {"rulez": "x"}
    with pytest.raises(kinet.InvalidRequestError, match="rulez"):
        kinet.run("Hi", **misspelt, **DIRECT, **door)
    with pytest.raises(kinet.SessionNotFoundError):
        kinet.run("Hi", session="0badc0de", **door)
    with kinet.Session(**DIRECT, **door) as session:
        with pytest.raises(kinet.InvalidRequestError, match="rulez"):
            session.run("Hi", **misspelt)
        with pytest.raises(kinet.InvalidRequestError, match="cwd"):
            session.configure(cwd="/")
    with pytest.raises(kinet.InvalidRequestError, match="closed"):
        session.run("Hi")
    assert model.requests() == []


def test_async_sessions_run_side_by_side(model: ScriptedModel, door: Door) -> None:
    model.reply("Same answer.", repeat=True)

    async def converse(number: int) -> str:
        async with kinet.AsyncSession(**DIRECT, **door) as session:
            await session.configure(rules=f"RULE-{number}")
            return "".join([event.text async for event in session.turn("Hi") if event.type == "text_delta"])

    async def main() -> list[str]:
        return await asyncio.gather(*map(converse, range(3)))

    assert asyncio.run(main()) == ["Same answer."] * 3
    assert sorted(request.system.split("RULE-")[1][0] for request in model.requests()) == ["0", "1", "2"]
