"""Every example, and the code in the docs, on the real CLIs."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import CHECKOUT, repository, serving

from kinet.testing import ScriptedModel, call, write

EXAMPLES = CHECKOUT / "clients/python/examples"
REVIEW = '{"approved": false, "problems": ["No test"]}'
# The model's replies, what the example prints, and what the model must have read.
PLAYS: dict[str, tuple[list[str | dict[str, object]], str, str]] = {
    "hello.py": (["A shop."], "A shop.\n", "Answer in one sentence."),
    "tool_and_approval.py": ([call("refund", order="A7", cents=500), "Paid."], "Paid.\n", "Refunded 500 cents on A7."),
    "typed_output.py": ([REVIEW], "['No test']\n", "Review the last commit."),
    "streaming.py": (["THE PLAN", "Fixed."], "THE PLAN\nFixed.\n", "THE PLAN"),
}


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE)


def output_of(command: list[str], env: dict[str, str]) -> str:
    return subprocess.run(command, env=env, input="y\n", stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(model: ScriptedModel, project: Path, name: str) -> None:
    replies, printed, received = PLAYS[name]
    for reply in replies:
        model.reply(reply)
    assert output_of([sys.executable, str(EXAMPLES / name)], model.env).endswith(printed)
    assert received in model.received()


def test_the_first_example_is_short_and_leads_both_pages() -> None:
    hello = (EXAMPLES / "hello.py").read_text()
    assert len(hello.splitlines()) <= 10
    assert all(hello.endswith(blocks(page, "python")[0]) for page in ("docs/python.md", "clients/python/README.md"))


@pytest.mark.parametrize("code", blocks("docs/python.md", "python")[1:], ids=lambda code: f"{len(code)}-characters")
def test_the_manuals_code(model: ScriptedModel, project: Path, code: str) -> None:
    (project / "snippet.py").write_text(code)
    if "def test_" in code:
        assert "1 passed" in output_of([sys.executable, "-m", "pytest", "snippet.py"], model.env)
        return
    model.reply(REVIEW, repeat=True)
    with serving(model.env) as server:
        (project / "server.json").write_text(json.dumps({"url": server["server"], "token": server["token"]}))
        output_of([sys.executable, "snippet.py"], model.env)
    assert model.requests()


def test_the_fleets_first_command(model: ScriptedModel, project: Path) -> None:
    (project / "repos.txt").write_text(str(repository(project.parent / "shop", {"a.txt": "a\n"})))
    model.reply(write("SECURITY.md", "Write to us.\n"))
    table = output_of(["sh", "-ec", blocks("docs/fleet.md", "sh")[0].partition("\n")[2]], model.env)
    assert "1-shop.patch" in table and "SECURITY.md" in model.requests()[0].text
    assert "+Write to us." in (project / "patches/1-shop.patch").read_text()
