"""A run's folder: a patch for each repository that changed, and a line of `results.jsonl` for each job."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .job import FleetError, Report
from .repository import Repository
from .store import Store


@dataclass
class Row:
    repository: str
    outcome: str
    error: dict[str, str | None] | None = None
    text: str | None = None
    output: Any = None
    patch: str | None = None
    files_changed: int = 0
    base: str | None = None
    usage: dict[str, float] = field(default_factory=dict)
    session: str | None = None
    worker: str | None = None
    attempt: int | None = None


class Results:
    def __init__(self, folder: Path, repositories: list[Repository], store: Store) -> None:
        self.folder = folder
        self._repositories = repositories
        self._store = store
        self._rows: dict[int, Row] = {}
        self._lines = folder / "results.jsonl"
        folder.mkdir(parents=True, exist_ok=True)
        self._lines.write_text("")

    def rows(self) -> list[Row]:
        return [row for _, row in sorted(self._rows.items())]

    def add(self, index: int, report: Report) -> Row:
        repository = self._repositories[index]
        row = self._rows[index] = Row(str(repository), report.outcome)
        for name in ("files_changed", "base", "usage", "session", "worker", "attempt"):
            setattr(row, name, getattr(report, name))
        if report.error:
            row.error = {"kind": report.error_kind, "message": report.error}
        try:
            if report.answer:
                answer = json.loads(self._store.unpack(report.answer, "The answer"))
                row.text, row.output = answer["text"], answer["output"]
            if report.patch and (patch := self._store.unpack(report.patch, "The patch")):
                row.patch = f"{index + 1:0{len(str(len(self._repositories)))}}-{repository.short_name()}.patch"
                (self.folder / row.patch).write_bytes(patch)
        except FleetError as error:
            row.outcome, row.error = "failed", {"kind": "storage", "message": str(error)}
        with self._lines.open("a") as lines:
            print(json.dumps(asdict(row)), file=lines)
        return row
