"""Figures from per-row scores. Intervals are the middle 95% of 400 bootstrap draws of whole passages."""

from collections.abc import Callable, Sequence

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import Metric, interval, prr, resamples

from .store import Table, where

Line = Sequence[object]
Measure = Callable[[Table], float]


def measure(metric: Metric, column: str) -> Measure:
    """A column name that ends in an underscore stands for the mean over its draws."""

    def of(table: Table) -> float:
        columns = [name for name in table if name.startswith(column)] if column.endswith("_") else [column]
        return float(np.mean([metric(table[name], table["wrong"] == 1) for name in columns]))

    return of


def estimate(parts: Sequence[Table], of: Measure) -> tuple[float, float, float]:
    """The mean over the parts, and its interval. The draws are the same for every measure, so leads are paired."""
    draws = [
        [of(where(part, rows)) for rows in resamples(part["passage"], seed=seed)] for seed, part in enumerate(parts)
    ]
    low, high = interval(np.mean(draws, 0)) or (np.nan, np.nan)
    return float(np.mean([of(part) for part in parts])), low, high


def mean_of(parts: Sequence[Table], of: Measure) -> str:
    return "{:.3f} ({:.2f} to {:.2f})".format(*estimate(parts, of))


def split(table: Table, column: str, values: Sequence[str]) -> list[Table]:
    return [where(table, table[column] == value) for value in values]


def lead(ours: str, theirs: str, metric: Metric = prr) -> Measure:
    return lambda table: measure(metric, ours)(table) - measure(metric, theirs)(table)
