"""Scores the `test` rows with every probe: `python -m benchmarks.quality.own_answers [main] [retrieval] [graders]`."""

import sys
from collections.abc import Sequence
from typing import Any

from scipy.special import expit

from featuregap_rag.calibrate.readings.examples import Example, readings_of, wrong_of
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.linear import Linear
from featuregap_rag.signals.reading import PERPLEXITY

from .. import store
from ..models import DEFAULT, examples_of, shipped
from ..sets import MAIN_SETS, load


def columns_of(name: str, examples: Sequence[Example], probes: dict[str, Linear]) -> dict[str, Any]:
    """Return the results on the set `name`: each example's label, its perplexity and each probe's uncertainty."""
    readings = readings_of(examples)
    columns = {
        "set": [name] * len(examples),
        "id": [example.row.id for example in examples],
        "passage": [f"p{digest(example.context)[:8]}" for example in examples],
        "wrong": wrong_of(examples),
        "perplexity": [reading[PERPLEXITY][0] for reading in readings],
    }
    for column, linear in probes.items():
        columns[column] = expit(linear.logits(readings))
    return columns


def main_sets() -> None:
    """Store the shipped probes' scores on the four main sets."""
    probes = {"paper": shipped(DEFAULT, "paper").linear, "shipped": shipped(DEFAULT).linear}
    rows = []
    for name in MAIN_SETS:
        examples = examples_of(DEFAULT, load(name, "test"))
        rows += store.as_rows(columns_of(name, examples, probes))
    store.save("main", rows)


def retrieval() -> None:
    """Store the shipped probe's scores on the sets whose retrieval fails or misleads."""
    probes = {"shipped": shipped(DEFAULT).linear}
    rows = []
    for name in ("squad-unanswerable", "hotpotqa-distractors", "hotpotqa-mixed", "nq-swap"):
        examples = examples_of(DEFAULT, load(name, "test"))
        rows += store.as_rows(columns_of(name, examples, probes))
    store.save("retrieval", rows)


def graders() -> None:
    """Store both graders' verdicts on the calibration rows that are model-labelled."""
    labelled_ids = set(store.load("model_labels")["id"])
    rows = []
    for name in MAIN_SETS:
        calibration = [row for row in load(name, "calibration") if row["id"] in labelled_ids]
        for grader in ("match", "entailment"):
            for example in examples_of(DEFAULT, calibration, grader):
                answer = digest(example.answer)[:10]
                rows.append({"id": example.row.id, "answer_digest": answer, "grader": grader, "wrong": example.wrong})
    store.save("graders", rows)


if __name__ == "__main__":
    parts = {"main": main_sets, "retrieval": retrieval, "graders": graders}
    for part in sys.argv[1:] or parts:
        parts[part]()
