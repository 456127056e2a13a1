"""Scores the `test` rows with every probe: `python -m benchmarks.quality.own_answers [main] [retrieval] [graders]`."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from featuregap_rag.calibrate.calibration import fit_examples
from featuregap_rag.calibrate.fitting.probes import Recipe
from featuregap_rag.calibrate.fitting.validation import Fitter, cross_validate
from featuregap_rag.calibrate.readings.examples import Example, groups_of, readings_of, wrong_of
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.signals.reading import PERPLEXITY

from .. import store
from ..models import DEFAULT, examples_of, reader_of, shipped
from ..sets import MAIN_SETS, load


def fitter_of(
    examples: Sequence[Example], start: Probe | None = None, method: Method = "auto", model: str = DEFAULT
) -> Fitter:
    rows = readings_of(examples), wrong_of(examples), groups_of(examples)
    return Fitter(
        method,
        *rows,
        reader_of(model).facts.depth,
        start,
        {},
        start.directions if start else {},
        start and start.claims,
    )


def calibrated(fitter: Fitter, rows: np.ndarray | None = None) -> Linear:
    return cross_validate(fitter, np.arange(len(fitter.wrong)) if rows is None else rows, with_curve=False).linear


def probe_of(examples: Sequence[Example], start: Probe) -> Probe:
    """What `calibrate` fits on these."""
    recipe = Recipe("auto", start.info.writer, Framing(), start, start.directions, claims=start.claims)
    return fit_examples(examples, reader_of(DEFAULT), recipe, {})[0]


def columns_of(name: str, examples: Sequence[Example], probes: dict[str, Linear]) -> dict[str, Any]:
    readings = readings_of(examples)
    return {
        "set": [name] * len(examples),
        "id": [each.row.id for each in examples],
        "passage": [f"p{digest(each.context)[:8]}" for each in examples],
        "wrong": wrong_of(examples),
        "perplexity": [reading[PERPLEXITY][0] for reading in readings],
    } | {column: expit(linear.logits(readings)) for column, linear in probes.items()}


def main_sets() -> None:
    rows = []
    for name in MAIN_SETS:
        labelled, paper = examples_of(DEFAULT, load(name, "calibration")), shipped(DEFAULT, "paper")
        probes = {"paper": paper.linear}
        start = shipped(DEFAULT)
        fitter = fitter_of(labelled, start)
        probes |= {"shipped": start.linear, "shipped_256": calibrated(fitter)}
        rows += store.as_rows(columns_of(name, examples_of(DEFAULT, load(name, "test")), probes))
    store.save("main", rows)


def retrieval() -> None:
    probes = {"shipped": shipped(DEFAULT).linear}
    names = ("squad-unanswerable", "hotpotqa-distractors", "hotpotqa-mixed", "nq-swap")
    tables = (columns_of(name, examples_of(DEFAULT, load(name, "test")), probes) for name in names)
    store.save("retrieval", [row for table in tables for row in store.as_rows(table)])


def graders() -> None:
    """Both graders' verdicts on the calibration rows that have model-made labels."""
    labelled, rows = set(store.load("model_labels")["id"]), []
    for name in MAIN_SETS:
        calibration = [row for row in load(name, "calibration") if row["id"] in labelled]
        for grader in ("match", "entailment"):
            for each in examples_of(DEFAULT, calibration, grader):
                answer = digest(each.answer)[:10]
                rows.append({"id": each.row.id, "answer_digest": answer, "grader": grader, "wrong": each.wrong})
    store.save("graders", rows)


if __name__ == "__main__":
    parts = {"main": main_sets, "retrieval": retrieval, "graders": graders}
    for part in sys.argv[1:] or parts:
        parts[part]()
