"""Scores the `test` rows with every probe: `python -m benchmarks.quality [main] [retrieval] [prior] [graders]`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.fitting.validation import Fitter, cross_validate
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.examples import Example, groups_of, make_examples, readings_of, wrong_of
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.signals.reading import PERPLEXITY

from . import store
from .models import DEFAULT, MEDIUM, examples_of, reader_of, shipped
from .pretrain import own_rows, practice_examples, pretrained, public_examples
from .sets import MAIN_SETS, SIZES, load

DRAWS = 5
_FEW_LABELS, _PRIOR_ROWS = 64, 150


def fitter_of(examples: Sequence[Example], start: Probe | None = None, method: Method = "auto") -> Fitter:
    rows = readings_of(examples), wrong_of(examples), groups_of(examples)
    return Fitter(
        method,
        *rows,
        reader_of(DEFAULT).facts.depth,
        start,
        {},
        start.directions if start else {},
        start and start.claims,
    )


def calibrated(fitter: Fitter, rows: np.ndarray | None = None) -> Linear:
    return cross_validate(fitter, np.arange(len(fitter.wrong)) if rows is None else rows, with_curve=False).linear


def columns_of(name: str, examples: Sequence[Example], probes: dict[str, Linear]) -> dict[str, Any]:
    readings = readings_of(examples)
    return {
        "set": [name] * len(examples),
        "id": [each.row.id for each in examples],
        "passage": [f"p{digest(each.context)[:8]}" for each in examples],
        "wrong": wrong_of(examples),
        "perplexity": [reading[PERPLEXITY][0] for reading in readings],
    } | {column: expit(linear.logits(readings)) for column, linear in probes.items()}


def pretrained_without(name: str) -> Probe:
    """As the shipped probe, but with no row of this set, and with the other sets' `calibration` rows."""
    others = [each for each in SIZES["pretrain"] if not each.startswith(name)]
    rows = own_rows(DEFAULT, others) + [row for each in MAIN_SETS if each != name for row in load(each, "calibration")]
    given = practice_examples(DEFAULT) + public_examples(DEFAULT, others)
    return pretrained(DEFAULT, given, examples_of(DEFAULT, rows), ["self"])["self"]


def main_sets() -> None:
    rows = []
    for name in MAIN_SETS:
        labelled, paper = examples_of(DEFAULT, load(name, "calibration")), shipped(DEFAULT, "paper")
        probes = {"paper": paper.linear, "paper_256": calibrated(fitter_of(labelled, paper, "paper"))}
        for column, start in (("unseen", pretrained_without(name)), ("shipped", shipped(DEFAULT))):
            fitter = fitter_of(labelled, start)
            probes |= {column: start.linear, f"{column}_256": calibrated(fitter)}
            for draw in range(DRAWS):
                few = np.random.default_rng(draw).permutation(len(labelled))[:_FEW_LABELS]
                probes[f"{column}_64_{draw}"] = calibrated(fitter, few)
        tokens = [replace(each, reading={"tokens": each.reading["tokens"]}) for each in labelled]
        probes["tokens_256"] = calibrated(fitter_of(tokens))
        rows += store.as_rows(columns_of(name, examples_of(DEFAULT, load(name, "test")), probes))
    store.save("main", rows)


def retrieval() -> None:
    probes = {"shipped": shipped(DEFAULT).linear}
    names = ("squad-unanswerable", "hotpotqa-distractors", "hotpotqa-mixed", "nq-swap")
    tables = (columns_of(name, examples_of(DEFAULT, load(name, "test")), probes) for name in names)
    store.save("retrieval", [row for table in tables for row in store.as_rows(table)])


def prior() -> None:
    """The prior is fitted on the default model, so SmolLM2 is a family that it never saw."""
    probes = {"prior": load_probe(SHIPPED / "prior-auto-self").linear}
    found = []
    for name in ("hotpotqa", "squad"):
        rows = read_rows(load(name, "test", _PRIOR_ROWS))
        examples, _ = make_examples(rows, reader_of(MEDIUM), Framing(), make_grader("match"))
        found += store.as_rows(columns_of(name, examples, probes))
    store.save("prior", found)


def graders() -> None:
    """Both graders' verdicts on the `test` rows, and on the calibration rows that have model-made labels."""
    labelled, rows = set(store.load("model_labels")["id"]), []
    for name in MAIN_SETS:
        calibration = [row for row in load(name, "calibration") if row["id"] in labelled]
        for grader in ("match", "entailment"):
            for each in examples_of(DEFAULT, calibration + load(name, "test"), grader):
                answer = digest(each.answer)[:10]
                rows.append({"id": each.row.id, "answer_digest": answer, "grader": grader, "wrong": each.wrong})
    store.save("graders", rows)


if __name__ == "__main__":
    parts = {"main": main_sets, "retrieval": retrieval, "prior": prior, "graders": graders}
    for part in sys.argv[1:] or parts:
        parts[part]()
