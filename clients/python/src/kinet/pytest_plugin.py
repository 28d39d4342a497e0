"""The fixture `scripted_model`, which pytest finds once kinet is installed."""

from collections.abc import Iterator

import pytest

from . import _child
from .testing import ScriptedModel


@pytest.fixture
def scripted_model(monkeypatch: pytest.MonkeyPatch) -> Iterator[ScriptedModel]:
    """A scripted model. Sessions with no `env` or `server` of their own use it, and see none of your keys."""
    with ScriptedModel() as model:
        monkeypatch.setattr(_child, "default_environment", model.env)
        yield model
