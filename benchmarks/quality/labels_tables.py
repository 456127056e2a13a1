"""The table of `labels.py`, from its per-row results."""

from collections.abc import Iterator

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import auroc

from ..estimates import Line, lead, mean_of, measure
from ..store import Table, load, where
from .labels import FEW, MANY
from .natural import LABELLED_SETS
from .natural_tables import by_writer

_KINDS = {"plain": "of whole answers", "marked": "with marks"}


def labels() -> Iterator[Line]:
    """Yield the AUROC with each number and kind of labels, and what their fits took."""
    yield "Set", "Labels", "AUROC", "Gain", "Fits that tuned the checker", "Time of a fit"
    for name in LABELLED_SETS:
        parts = by_writer(load(f"labels/{name}"))
        all_fits = load(f"labels/{name}-fits")
        yield f"`{name}`", "none", _mean_auroc(parts, "none"), "", "", ""
        for count in (FEW, MANY):
            for kind, words in _KINDS.items():
                draws = f"{kind}_{count}_"
                gain = mean_of(parts, lead(draws, "none", auroc))
                fits = where(all_fits, (all_fits["labels"] == count) & (all_fits["kind"] == kind))
                tuned = f"{fits['tuned'].sum():.0f} of {len(fits['tuned'])}"
                seconds = f"{fits['seconds'].mean():.0f} s"
                yield f"`{name}`", f"{count} {words}", _mean_auroc(parts, draws), gain, tuned, seconds


def _mean_auroc(parts: list[Table], column: str) -> str:
    return f"{np.mean([measure(auroc, column)(part) for part in parts]):.3f}"


TABLES = {"labels": labels}
