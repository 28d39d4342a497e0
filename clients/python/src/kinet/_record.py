"""The base of the generated classes: a JSON object whose fields are attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from typing_extensions import Self

R = TypeVar("R", bound="Record")


class Record:
    """The parsed object itself becomes `__dict__`, so an event costs no copy, and keeps fields that are unknown."""

    _nested: ClassVar[dict[str, type[Record]]] = {}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Takes `fields` over."""
        record = cls()
        record.__dict__ = fields
        for key in cls._nested:
            value, inner = fields.get(key), cls._nested[key]
            if isinstance(value, dict):
                fields[key] = inner.from_dict(value)
            elif isinstance(value, list):
                fields[key] = [inner.from_dict(item) for item in value]
        return record

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that kinet sent."""
        fields = self.__dict__.copy()
        for key in self._nested:
            value = fields.get(key)
            if isinstance(value, Record):
                fields[key] = value.to_dict()
            elif isinstance(value, list):
                fields[key] = [item.to_dict() for item in value]
        return fields

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.__dict__ == self.__dict__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.__dict__.items())})"


class _Empty:
    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __get__(self, record: object, owner: object) -> object:
        return self._make()


def empty(make: Callable[[], object]) -> Any:
    """The default of a list or a map that kinet leaves out when it is empty. Records do not share it."""
    return _Empty(make)


def renamed(key: str) -> Any:
    """A field whose name Python reserves."""
    return property(lambda record: record.__dict__.get(key))
