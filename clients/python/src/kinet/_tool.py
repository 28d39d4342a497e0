"""A Python function as a tool."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from .errors import InvalidRequestError

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A function with what the model is told about it. It can still be called as before."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        read_only: bool = False,
        needs_approval: bool = False,
    ) -> None:
        import inspect

        import pydantic

        named = function.func if isinstance(function, partial) else function
        if not inspect.isroutine(named):
            raise InvalidRequestError(f"A tool must be a function or a method, and {function!r} is neither.")
        self.name: str = name or named.__name__
        if self.name == "<lambda>":
            raise InvalidRequestError("A lambda has no name to be called by. Use kinet.tool(function, name=...).")
        try:
            self._adapter: pydantic.TypeAdapter[R] = pydantic.TypeAdapter(cast(Any, function))
            schema = self._adapter.json_schema()
        except (pydantic.PydanticUserError, NameError) as cause:
            problem = f"The parameters of the tool {self.name} need types that JSON can hold: {cause}"
            raise InvalidRequestError(problem) from cause
        if schema.get("type") != "object":
            raise InvalidRequestError(f"The tool {self.name} must take its arguments by name. Remove its / or *args.")
        self._function = function
        self.spec = {
            "name": self.name,
            "description": description or inspect.getdoc(named) or self.name,
            "input_schema": schema,
            "read_only": read_only,
            "needs_approval": needs_approval,
        }

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def call_with(self, arguments: object) -> R:
        """Checks and converts the model's arguments, then calls the function."""
        return self._adapter.validate_json(json.dumps(arguments or {}))


@overload
def tool(
    function: Callable[P, R],
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
    needs_approval: bool = False,
) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, read_only: bool = False, needs_approval: bool = False
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Gives a function a tool's settings. One that needs none can go into `tools` as it is."""
    return partial(Tool, **settings) if function is None else Tool(function, **settings)


def text_of(output: object) -> str:
    """What the model reads of a tool's return value."""
    from pydantic_core import to_json

    return output if isinstance(output, str) else to_json(output, fallback=str).decode()
