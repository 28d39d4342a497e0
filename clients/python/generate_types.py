"""Writes src/kinet/events.py and src/kinet/spec.py from schemas/openapi.json. With --check, only compares them.

Run it with a Python that has ruff, which lays the code out.
"""

import json
import keyword
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

HERE = Path(__file__).resolve().parent
SCHEMAS: dict[str, Schema] = json.loads((HERE / "../../schemas/openapi.json").read_text())["components"]["schemas"]
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# JSON has no type for a path.
PATHS = {"cwd": "str | PathLike[str] | None", "add_dirs": "Sequence[str | PathLike[str]] | None"}
HEADER = '"""{}\n\nWritten by generate_types.py from schemas/openapi.json. Do not edit.\n"""\n\n'


def referred(schema: Schema) -> str | None:
    only = schema["allOf"][0] if "allOf" in schema else schema
    return str(only["$ref"]).rpartition("/")[2] if "$ref" in only else None


def flattened(schema: Schema) -> Schema:
    """An object's schema, with the fields of those that it includes."""
    parts = [flattened(SCHEMAS[name]) for part in [schema, *schema.get("allOf", [])[1:]] if (name := referred(part))]
    return {
        **schema,
        "properties": {key: it for part in [schema, *parts] for key, it in part.get("properties", {}).items()},
        "required": [key for part in [schema, *parts] for key in part.get("required", [])],
    }


def variants(name: str) -> dict[str, Schema]:
    return {it["properties"]["type"]["const"]: it for it in map(flattened, SCHEMAS[name]["oneOf"])}


def docstring(schema: Schema | bool) -> list[str]:
    words = schema.get("description", "") if isinstance(schema, dict) else ""
    escaped = words.replace("\\", "\\\\").replace('"', "'")
    lines = textwrap.wrap(escaped, 108)
    return [f'"""{lines[0]}"""'] if len(lines) == 1 else ['"""', *lines, '"""'] if lines else []


def class_of(head: str, schema: Schema, body: list[str]) -> str:
    return f"class {head}:\n" + textwrap.indent("\n".join([*docstring(schema), *body]) or "pass", "    ")


class Module:
    """Python types for schemas, and the definitions that they need."""

    list_type = "list"
    map_type = "dict"

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self.classes: set[str] = set()

    def define_class(self, name: str, schema: Schema) -> str:
        raise NotImplementedError

    def define(self, name: str) -> str:
        if name not in self.definitions:
            schema = SCHEMAS[name]
            if "properties" in schema:
                self.classes.add(name)
                self.definitions[name] = self.define_class(name, flattened(schema))
            else:
                self.definitions[name] = "\n".join([f"{name}: TypeAlias = {self.type_of(schema)}", *docstring(schema)])
        return name

    def type_of(self, schema: Schema | bool) -> str:
        if isinstance(schema, bool):
            return "Any"
        if name := referred(schema):
            return self.define(name)
        choices = schema.get("oneOf") or schema.get("anyOf") or [schema]
        if all("const" in it or "enum" in it for it in choices):
            return f"Literal{[value for it in choices for value in it.get('enum') or [it['const']]]}"
        if choices != [schema]:
            return " | ".join(dict.fromkeys(map(self.type_of, choices)))
        kind = schema.get("type")
        if isinstance(kind, list):
            return " | ".join(self.type_of({**schema, "type": one}) for one in kind)
        if kind == "array":
            return f"{self.list_type}[{self.type_of(schema['items'])}]"
        if kind == "object":
            return f"{self.map_type}[str, {self.type_of(schema.get('additionalProperties', True))}]"
        return SCALARS[kind] if kind else "Any"


class Events(Module):
    def define_class(self, name: str, schema: Schema, base: str = "Record") -> str:
        body, nested = [], []
        for key, field in schema["properties"].items():
            kind = self.type_of(field)
            inner = kind.removesuffix(" | None").removeprefix("list[").removesuffix("]")
            if inner in self.classes:
                nested.append(f"{key!r}: {inner}")
            if keyword.iskeyword(key):
                body.append(f"{key}_: {kind} = renamed({key!r})")
            elif key in schema["required"]:
                body.append(f"{key}: {kind}")
            else:
                body.append(f"{key}: {self.when_absent(kind, field)}")
            body += docstring(field)
        return class_of(f"{name}({base})", schema, body + [f"_nested = {{{', '.join(nested)}}}"] * bool(nested))

    @staticmethod
    def when_absent(kind: str, field: Schema | bool) -> str:
        if kind == "Any" or kind.endswith("| None"):
            return f"{kind} = None"
        if kind.startswith(("list[", "dict[")):
            return f"{kind} = empty({kind[:4]})"
        default = field.get("default") if isinstance(field, dict) else None
        default = False if default is None and kind == "bool" else default
        return f"{kind} | None = None" if default is None else f"{kind} = {default!r}"

    def source(self) -> str:
        common = self.define_class("BaseEvent", flattened(SCHEMAS["Event"]))
        for schema in variants("Event").values():
            for field in schema["properties"].values():
                self.type_of(field)
        for result in ("Reverted", "Restored", "Checked"):
            self.define(result)
        names, classes = {}, []
        for tag, schema in variants("Event").items():
            name = tag.title().replace("_", "")
            names[tag] = name + "Event" if name in self.definitions else name
            classes.append(self.define_class(names[tag], schema, "BaseEvent"))
        table = ", ".join(f"{tag!r}: {name}" for tag, name in names.items())
        head = "from __future__ import annotations\n\nfrom typing import Any, Literal, TypeAlias\n\n"
        return "\n\n".join(
            [
                HEADER.format("What a turn emits.") + head + "from ._record import Record, empty, renamed",
                *self.definitions.values(),
                common,
                *classes,
                f"Event: TypeAlias = {' | '.join(names.values())}",
                f"BY_TYPE: dict[str, type[Event]] = {{{table}}}",
            ]
        )


class Spec(Module):
    list_type = "Sequence"
    map_type = "Mapping"

    def define_class(self, name: str, schema: Schema, without: tuple[str, ...] = ()) -> str:
        body = []
        for key, field in schema["properties"].items():
            if key not in without:
                body.append(f"{key}{'_' * keyword.iskeyword(key)}: {PATHS.get(key) or self.type_of(field)}")
                body += docstring(field)
        return class_of(f"{name}(TypedDict, total=False)", schema, body)

    def source(self) -> str:
        ops = variants("Op")
        # What is left out has a parameter of its own in the client.
        roots = [
            self.define_class("SessionSpec", flattened(SCHEMAS["NewSession"]), ("tools",)),
            self.define_class("PromptOptions", ops["prompt"], ("type", "text")),
            self.define_class("Answer", ops["answer"], ("type", "id")),
        ]
        head = "from collections.abc import Mapping, Sequence\nfrom os import PathLike\n"
        head += "from typing import Any, Literal, TypeAlias, TypedDict"
        return "\n\n".join([HEADER.format("What a session takes.") + head, *self.definitions.values(), *roots])


def main() -> None:
    for name, source in [("events.py", Events().source()), ("spec.py", Spec().source())]:
        path = HERE / "src/kinet" / name
        ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(path)]
        code = subprocess.run(ruff, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
        if sys.argv[1:] != ["--check"]:
            path.write_text(code)
        elif code != path.read_text():
            sys.exit(f"{path} is out of date. Run: {sys.executable} {HERE / 'generate_types.py'}")


if __name__ == "__main__":
    main()
