"""The progress bar and the table."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from .results import Row

COLOURS = {"completed": "green", "failed": "red", "cancelled": "yellow"}

errors = Console(stderr=True)


def plain(text: str, style: str = "") -> Text:
    """Text on one line that is never read as markup or as an escape sequence."""
    return Text("".join(it if it.isprintable() else "\ufffd" for it in " ".join(text.split())), style)


def say(message: str) -> None:
    errors.print(plain(message), soft_wrap=True)


def _tally(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())


@contextmanager
def progress(total: int) -> Iterator[Callable[[Row], None]]:
    """A bar at a terminal, and a line for each job elsewhere."""
    outcomes: Counter[str] = Counter()
    columns = [BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)]
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=total)

        def advance(row: Row) -> None:
            outcomes[row.outcome] += 1
            bar.update(task, advance=1, description=_tally(outcomes))
            if not errors.is_terminal:
                say(f"{outcomes.total()}/{total} {row.outcome}: {row.repository}")

        yield advance


def print_table(rows: list[Row]) -> None:
    numbers = [Column(name, justify="right", no_wrap=True) for name in ("Files", "Tokens", "Cost")]
    repository, last = Column("Repository", overflow="fold"), Column("Patch or error", overflow="fold")
    table = Table(repository, Column("Outcome", no_wrap=True), *numbers, last, box=None, pad_edge=False)
    totals: Counter[str] = Counter()
    for row in rows:
        totals.update(row.usage)
        outcome = plain(row.outcome, COLOURS.get(row.outcome, ""))
        detail = plain((row.error["message"] if row.error else row.patch) or "")
        table.add_row(plain(row.repository), outcome, str(row.files_changed), *_spending(row.usage), detail)
    files = str(sum(row.files_changed for row in rows))
    tally = plain(_tally(Counter(row.outcome for row in rows)))
    table.add_row("Total", "", files, *_spending(dict(totals)), tally, style="bold")
    console = Console()
    if not console.is_terminal:
        # One line for each job, for grep.
        console.width = 10_000
    console.print(table)


def _spending(usage: dict[str, float] | dict[str, int]) -> tuple[str, str]:
    tokens = sum(count for name, count in usage.items() if name.endswith("_tokens"))
    return f"{tokens:,.0f}" if usage else "-", f"${usage['cost_usd']:.2f}" if "cost_usd" in usage else "-"
