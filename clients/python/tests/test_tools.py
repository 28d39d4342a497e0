import asyncio
import contextvars
import threading
from pathlib import Path
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, Field
from support import DIRECT, ENGINES, PATIENCE

import kinet
from kinet.events import ApprovalRequested
from kinet.testing import ScriptedModel, call, shell

Door = dict[str, Any]


class Address(BaseModel):
    city: str


@kinet.tool(needs_approval=True)
def ship(to: Address, boxes: Annotated[int, Field(description="HOW-MANY")] = 1) -> dict[str, str]:
    """Ships an order."""
    return {"tracking": f"{to.city.upper()}-{boxes}"}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_tool_and_an_approval_on_every_engine(model: ScriptedModel, door: Door, engine: str) -> None:
    asked = []

    def only_the_first(request: ApprovalRequested) -> bool:
        asked.append(request)
        return len(asked) == 1

    model.reply(call("ship", to={"city": "Oslo"}, boxes=2)).reply(call("ship", to={"city": "Rome"})).reply("Sent.")
    result = kinet.run("Ship.", tools=[ship], on_approval=only_the_first, **ENGINES[engine], **door)
    assert (result.text, len(asked), result.ended.denied) == ("Sent.", 2, 1)
    assert "OSLO-2" in model.received() and "ROME-1" not in model.received()
    offered = str(model.requests()[0].body)
    assert "Ships an order." in offered and "HOW-MANY" in offered


def test_coroutines_run_on_the_callers_loop(model: ScriptedModel, door: Door) -> None:
    user = contextvars.ContextVar[str]("user")

    async def main() -> None:
        loop = asyncio.get_running_loop()
        user.set("ADA")

        async def whoami() -> str:
            return f"{user.get()} {asyncio.get_running_loop() is loop}"

        async def agree(request: ApprovalRequested) -> bool:
            return asyncio.get_running_loop() is loop

        tools = [kinet.tool(whoami, needs_approval=True)]
        await kinet.run_async("Who?", tools=tools, on_approval=agree, **DIRECT, **door)

    model.reply(call("whoami"))
    asyncio.run(main())
    assert "ADA True" in model.received()


def test_parallel_calls_overlap(model: ScriptedModel, door: Door) -> None:
    both = threading.Barrier(2, timeout=PATIENCE)

    @kinet.tool(read_only=True)
    def meet(name: str) -> str:
        both.wait()
        return f"{name}-MET"

    model.reply(call("meet", name="A"), call("meet", name="B"))
    kinet.run("Go.", tools=[meet], **DIRECT, **door)
    assert "A-MET" in model.received() and "B-MET" in model.received()


def test_the_model_is_told_why_a_call_failed(model: ScriptedModel, door: Door) -> None:
    async def divide(by: int) -> float:
        return 1 / by

    def not_unicode() -> str:
        return "\udc80"

    model.reply(call("divide", by=0)).reply(call("divide", by="many")).reply(call("not_unicode"))
    with kinet.Session(**DIRECT, **door) as session:
        session.configure(tools=[divide, not_unicode])
        statuses = [event.status for event in session.turn("Go.") if event.type == "tool_completed"]
    assert statuses == ["failed"] * 3
    assert "ZeroDivisionError" in model.received() and "valid integer" in model.received()


def test_with_no_callback_approvals_are_denied(model: ScriptedModel, door: Door) -> None:
    model.reply(call("ship", to={"city": "Oslo"}))
    assert kinet.run("Ship.", tools=[ship], **DIRECT, **door).ended.denied == 1
    assert "OSLO-1" not in model.received()


def test_an_approval_can_be_answered_by_hand(model: ScriptedModel, door: Door) -> None:
    model.reply(call("ship", to={"city": "Oslo"}))
    with kinet.Session(tools=[ship], approve="ask", **DIRECT, **door) as session:
        for event in session.turn("Ship."):
            if event.type == "approval_requested":
                session.answer(event.id, {"decision": "deny", "message": "NOT-TODAY"})
                with pytest.raises(kinet.ConflictError):
                    session.answer(event.id, True)
    assert "NOT-TODAY" in model.received()


def test_a_standing_approval_is_not_asked_again(model: ScriptedModel, door: Door, project: Path) -> None:
    asked = []

    def for_good(request: ApprovalRequested) -> kinet.Answer:
        asked.append(request)
        return {"decision": "allow_session"}

    for number in range(6):
        model.reply({"call": {"write": {"path": ".mcp.json", "content": f'{{"n": {number}}}'}}}).reply(shell("true"))
    kinet.run("Go.", on_approval=for_good, **DIRECT, **door)
    assert (len(asked), (project / ".mcp.json").read_text()) == (1, '{"n": 5}')


@pytest.mark.parametrize(
    ("callback", "error"),
    [(lambda _: 1 / 0, ZeroDivisionError), (lambda _: None, kinet.KinetError), (lambda _: "yes", kinet.KinetError)],
)
def test_a_broken_callback_allows_nothing(
    model: ScriptedModel, door: Door, callback: Any, error: type[Exception]
) -> None:
    model.reply(call("ship", to={"city": "Oslo"}))
    with kinet.Session(tools=[ship], on_approval=callback, **DIRECT, **door) as session:
        with pytest.raises(error):
            session.run("Ship.")
        session.run("And now?")
    assert "OSLO-1" not in model.received()


def test_what_cannot_be_a_tool_is_refused() -> None:
    def by_position(count: int, /) -> None: ...
    def odd_type(lock: threading.Thread) -> None: ...

    functions: list[tuple[Any, str]] = [(by_position, "by name"), (odd_type, "odd_type"), (lambda: 1, "name=")]
    functions.append(("ship", "must be a function"))
    for function, advice in functions:
        with pytest.raises(kinet.InvalidRequestError, match=advice):
            kinet.tool(function)
    assert ship(Address(city="Oslo")) == {"tracking": "OSLO-1"}
