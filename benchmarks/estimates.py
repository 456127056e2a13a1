"""Figures from per-row scores. Intervals are the middle 95% of 400 bootstrap draws of whole passages."""

from collections.abc import Callable, Sequence

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import Metric, interval, prr, resamples

from .store import Table, where

Line = Sequence[object]
Measure = Callable[[Table], float]


def measure(metric: Metric, column: str) -> Measure:
    """Return the measure of a column. A name that ends in an underscore stands for the mean over its draws."""

    def of(table: Table) -> float:
        columns = [column]
        if column.endswith("_"):
            columns = [name for name in table if name.startswith(column)]
        wrong = table["wrong"] == 1
        return float(np.mean([metric(table[name], wrong) for name in columns]))

    return of


def estimate(parts: Sequence[Table], of: Measure) -> tuple[float, float, float]:
    """Return the mean over the parts, and its interval. Every measure gets the same draws, so leads are paired."""
    draws = []
    for seed, part in enumerate(parts):
        draws.append([of(where(part, rows)) for rows in resamples(part["passage"], seed=seed)])
    low, high = interval(np.mean(draws, 0)) or (np.nan, np.nan)
    mean = float(np.mean([of(part) for part in parts]))
    return mean, low, high


def mean_of(parts: Sequence[Table], of: Measure) -> str:
    """Return the mean over the parts and its interval, as a table's cell."""
    mean, low, high = estimate(parts, of)
    return f"{mean:.3f} ({low:.2f} to {high:.2f})"


def split(table: Table, column: str, values: Sequence[str]) -> list[Table]:
    """Return the table's rows with each of these values in the column."""
    return [where(table, table[column] == value) for value in values]


def lead(ours: str, theirs: str, metric: Metric = prr) -> Measure:
    """Return the measure of how far the column `ours` is ahead of `theirs`."""
    return lambda table: measure(metric, ours)(table) - measure(metric, theirs)(table)
