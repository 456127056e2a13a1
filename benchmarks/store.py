"""Per-row results by id, committed so that every table can be rebuilt without a model."""

import csv
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

RESULTS = Path(__file__).parent / "results"

Table = dict[str, np.ndarray]


def save(name: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write the rows to `results/NAME.csv`, with every column that any of them has."""
    path = RESULTS / f"{name}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(chain.from_iterable(rows)))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow({column: _cell(value) for column, value in row.items()})


def as_rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a dictionary for each row of these columns."""
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def load(name: str) -> Table:
    """Return what `save` wrote, by column. Columns of numbers become floats, with NaN for an empty cell."""
    with (RESULTS / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    columns = zip(*rows, strict=True)
    return {column: _column(cells) for column, cells in zip(header, columns, strict=True)}


def where(table: Table, chosen: np.ndarray) -> Table:
    """Return the rows that a mask or an array of indices chooses."""
    return {column: values[chosen] for column, values in table.items()}


def _cell(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return int(value)
    if isinstance(value, float | np.floating):
        return f"{value:.5g}"
    return value


def _column(cells: Sequence[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)
