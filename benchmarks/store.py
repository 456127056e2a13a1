"""Per-row results by id, committed so that every table can be rebuilt without a model."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

RESULTS = Path(__file__).parent / "results"

Table = dict[str, np.ndarray]


def save(name: str, rows: Sequence[Mapping[str, Any]]) -> None:
    (RESULTS / name).parent.mkdir(parents=True, exist_ok=True)
    with (RESULTS / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({column: None for row in rows for column in row}), lineterminator="\n")
        writer.writeheader()
        writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)


def as_rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def load(name: str) -> Table:
    """Columns of numbers become floats, with NaN for an empty cell."""
    with (RESULTS / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return {column: _column(cells) for column, cells in zip(header, zip(*rows, strict=True), strict=True)}


def where(table: Table, chosen: np.ndarray) -> Table:
    return {column: values[chosen] for column, values in table.items()}


def _cell(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return int(value)
    return f"{value:.5g}" if isinstance(value, float | np.floating) else value


def _column(cells: Sequence[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)
