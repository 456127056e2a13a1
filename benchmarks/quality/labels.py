"""What labels add to the shipped checker, on the `test` rows: `python -m benchmarks.quality.labels [SET…]`.

Rows are read by the checker alone. `calibrate` also offers the fit other signals, which take a second pass.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting.fitter import Fitter
from featuregap_rag.calibrate.fitting.probes import faults_of
from featuregap_rag.calibrate.fitting.validation import cross_validate
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.examples import (
    Example,
    grade_answers,
    groups_of,
    read_answers,
    readings_of,
    wrong_of,
)
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.engine.task import Result
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Probe

from .. import store
from ..models import DEFAULT, reader_of, shipped
from ..sets import load
from .natural import LABELLED_SETS, SETS, faults_in, records_of, row_of

FEW = 64
MANY = 256
DRAWS = 5


def read(rows: Sequence[Row], start: Probe) -> list[Result]:
    return read_answers(rows, reader_of(DEFAULT), Framing.of(start), tuple(start.sources), keeps_features=True)


def labelled_examples(name: str, start: Probe) -> list[Example]:
    """Read and return the set's first `calibration` rows, with their marks. A refusal uses up a label too."""
    rows = []
    for record in load(name, "calibration", MANY):
        rows.append(replace(row_of(record), group=record["group"], faults=faults_in(record)))
    return grade_answers(rows, read(rows, start), make_grader("match"))[0]


def samples_of(examples: Sequence[Example]) -> Iterator[tuple[int, int, list[Example]]]:
    """Yield each sample's number of labels, its draw and its examples."""
    yield MANY, 0, list(examples)
    for draw in range(DRAWS):
        drawn = np.random.default_rng(draw).permutation(len(examples))[:FEW]
        yield FEW, draw, [examples[index] for index in drawn]


def without_marks(examples: Sequence[Example]) -> list[Example]:
    return [replace(example, row=replace(example.row, faults=None)) for example in examples]


def calibrated(examples: Sequence[Example], start: Probe) -> Linear:
    """Return the map that `calibrate` fits, once it has read the rows."""
    rows = readings_of(examples), wrong_of(examples), groups_of(examples)
    depth = reader_of(DEFAULT).facts.depth
    fitter = Fitter("auto", *rows, depth, start, claims=start.claims, faults=faults_of(examples))
    return cross_validate(fitter, np.arange(len(examples))).linear


def uncertainties(linear: Linear, results: Sequence[Result]) -> np.ndarray:
    """Return each result's uncertainty. As in `natural`, a refusal ranks as the safest and any other failure last."""
    found = np.array([float(result.status != "refused") for result in results])
    scored = [index for index, result in enumerate(results) if result.reading]
    found[scored] = expit(replace(linear, adds_exact=True).logits([results[index].reading for index in scored]))
    return found


def measure(name: str) -> None:
    start = shipped(DEFAULT, writer="other")
    records = records_of(*SETS[name])
    rows = [row_of(record) for record in records]
    results = read(rows, start)
    columns: dict[str, Any] = {
        "id": [record["id"] for record in records],
        "writer": [record.get("model", "any") for record in records],
        "passage": [f"p{digest(row.context)[:8]}" for row in rows],
        "wrong": [not row.correct for row in rows],
        "none": uncertainties(start.linear, results),
    }
    fits = []
    for labels, draw, examples in samples_of(labelled_examples(name, start)):
        for kind, given in (("plain", without_marks(examples)), ("marked", examples)):
            started = time.perf_counter()
            linear = calibrated(given, start)
            seconds = time.perf_counter() - started
            is_tuned = linear.claims is not start.claims
            fits.append({"labels": labels, "kind": kind, "draw": draw, "tuned": is_tuned, "seconds": seconds})
            columns[f"{kind}_{labels}_{draw}"] = uncertainties(linear, results)
    store.save(f"labels/{name}", store.as_rows(columns))
    store.save(f"labels/{name}-fits", fits)


if __name__ == "__main__":
    for set_name in sys.argv[1:] or LABELLED_SETS:
        measure(set_name)
