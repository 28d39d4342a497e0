"""What a turn comes to."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Generic

from .errors import OutputError, error_from
from .events import Change, Outcome, TurnEnded, Usage

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from typing_extensions import TypeVar

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")


class Result(Generic[Output]):
    """A turn that has ended."""

    def __init__(self, ended: TurnEnded) -> None:
        self.text: str = ended.text or ""
        self.output: Output = ended.output
        """The answer as the `output` type, or as JSON under a `schema`. None if the turn did not complete."""
        self.changes: list[Change] | None = ended.changes
        """The turn's net effect on the files. None if the turn has no checkpoint."""
        self.usage: Usage = ended.usage or Usage()
        self.outcome: Outcome = ended.outcome
        self.session: str = ended.session
        self.ended = ended
        """The turn's last event, which has the rest."""

    def __repr__(self) -> str:
        return f"Result(outcome={self.outcome!r}, text={self.text!r}, output={self.output!r}, session={self.session!r})"


def result_of(ended: TurnEnded, output: TypeAdapter[Any] | None) -> Result[Any]:
    """Raises the error of a turn that failed."""
    result: Result[Any] = Result(ended)
    if ended.outcome == "failed":
        error = error_from(ended.error.to_dict() if ended.error else {"kind": "other", "message": "The turn failed."})
        error.result = result
        raise error
    if output is not None and ended.outcome == "completed":
        try:
            # As JSON, since a strict model takes a date from a string only there.
            result.output = output.validate_json(json.dumps(ended.output))
        except ValueError as cause:
            error = OutputError(f"The answer does not fit the output type: {cause}")
            error.result = result
            raise error from cause
    return result
