"""Rewrites the tables of `docs/benchmarks.md` from per-row results, with no model: `python -m benchmarks.tables`."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .comparison import authors, large
from .comparison import tables as comparison_tables
from .cost import tables as cost_tables
from .quality import (
    drift,
    few_labels_tables,
    labels_tables,
    natural_tables,
    practice_tables,
    precision,
    transfer_tables,
)
from .quality import own_answers_tables as quality_tables

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
TABLES: dict[str, Callable[[], Iterable[Sequence[object]]]] = (
    natural_tables.TABLES
    | practice_tables.TABLES
    | quality_tables.TABLES
    | comparison_tables.TABLES
    | cost_tables.TABLES
    | few_labels_tables.TABLES
    | labels_tables.TABLES
    | transfer_tables.TABLES
    | {"drift": drift.table, "precision": precision.table, "authors": authors.table, "large": large.table}
)


def markdown(rows: Iterable[Sequence[object]]) -> str:
    """Return the rows as a Markdown table, with the first as its header."""
    header, *body = rows
    rule = ["---"] * len(header)
    lines = []
    for row in (header, rule, *body):
        cells = " | ".join(map(str, row))
        lines.append(f"| {cells} |\n")
    return "".join(lines)


def filled(page: str) -> str:
    """Return the page with the table under each `<!-- table: NAME -->` made anew."""

    def table(match: re.Match[str]) -> str:
        name = match[1]
        return f"<!-- table: {name} -->\n{markdown(TABLES[name]())}"

    return re.sub(r"<!-- table: (\w+) -->\n(?:\|.*\n)*", table, page)


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
