"""What 8 bits cost the shipped checker: `python -m benchmarks.quality.precision`. It reads no `test` row."""

from collections.abc import Iterator

import numpy as np

from featuregap_rag.calibrate.data.practice.held_out import held_out_twins
from featuregap_rag.calibrate.fitting.metrics import auroc
from featuregap_rag.engine.int8 import INT8

from .. import store
from ..estimates import Line, measure, split
from ..models import DEFAULT, shipped
from ..sets import load
from .natural import outcome_of, row_of, scores_of
from .practice import rows_of

_NATURAL_ROWS = 256
_TWINS = 200
_DTYPES = ("float32", INT8)
_SETS = {"natural": "`natural`, `calibration` rows", "practice": "The practice set's held-out short twins"}


def main() -> None:
    probe = shipped(DEFAULT, writer="other")
    natural = [row_of(record) for record in load("natural", "calibration", _NATURAL_ROWS)]
    found = []
    for name, rows in {"natural": natural, "practice": rows_of(held_out_twins()[:_TWINS])}.items():
        columns = {"set": [name] * len(rows), "wrong": [not row.correct for row in rows]}
        for dtype in _DTYPES:
            outcomes = [outcome_of(score) for score in scores_of(rows, probe, keeps_features=True, dtype=dtype)]
            columns[dtype] = [outcome["uncertainty"] for outcome in outcomes]
            columns[f"{dtype}_shown"] = [outcome["shown"] for outcome in outcomes]
        found += store.as_rows(columns)
    store.save("writers/precision", found)


def table() -> Iterator[Line]:
    yield "Answers", "AUROC in float32", "In int8", "Mean change of uncertainty", "Verdict unchanged"
    for title, part in zip(_SETS.values(), split(store.load("writers/precision"), "set", list(_SETS)), strict=True):
        rankings = [f"{measure(auroc, dtype)(part):.3f}" for dtype in _DTYPES]
        change = np.abs(part["float32"] - part[INT8]).mean()
        unchanged = np.mean(part["float32_shown"] == part[f"{INT8}_shown"])
        yield f"{title} ({len(part['wrong'])})", *rankings, f"{change:.3f}", f"{unchanged:.0%}"


if __name__ == "__main__":
    main()
