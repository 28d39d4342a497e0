import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from support import CLIS, repository, serving

from kinet.testing import ScriptedModel


@pytest.fixture(autouse=True)
def pinned_clis(monkeypatch: pytest.MonkeyPatch) -> None:
    """So that no test can find a CLI of this machine's."""
    for name in ("claude", "codex"):
        monkeypatch.setenv(f"KINET_{name.upper()}_COMMAND", shlex.quote(str(CLIS / name)))


@pytest.fixture
def model(scripted_model: ScriptedModel) -> ScriptedModel:
    return scripted_model


@pytest.fixture
def project(model: ScriptedModel, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """The working directory. The model starts before it, and so is not among its processes."""
    folder = repository(tmp_path / "project", {"README.md": "A shop.\n"})
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(params=["child", "http"])
def door(request: pytest.FixtureRequest, model: ScriptedModel, project: Path) -> Iterator[dict[str, Any]]:
    """The options for each transport."""
    if request.param == "child":
        yield {}
    else:
        with serving(model.env) as options:
            yield options
