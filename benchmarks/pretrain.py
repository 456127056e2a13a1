"""Fits the shipped probes on the practice set and `pretrain` rows: `python -m benchmarks.pretrain [MODEL…]`."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np

from featuregap_rag.calibrate.calibration import fit_examples, folder_files
from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.data.practice import practice_twins
from featuregap_rag.calibrate.data.practice.corruptions import corrupted_practice, corrupted_rows, extractive_practice
from featuregap_rag.calibrate.fitting.claim_head import fit_claim_head
from featuregap_rag.calibrate.fitting.probes import Recipe, fit_probe
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.examples import Example, make_examples
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.saving import write_together
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import SHIPPED
from featuregap_rag.score import Writer
from featuregap_rag.signals.reading import SIGNALS

from .models import DEFAULT, MEDIUM, SMALL, answers_of, examples_of, given_examples, reader_of, shipped
from .sets import SIZES, load

_NAMES = {DEFAULT: "granite-4.0-350m", SMALL: "smollm2-135m", MEDIUM: "smollm2-360m"}
_FEW_ROWS = 60  # of each set, for a peer's answers and for the small model, which mostly serves the tests
_CORRUPTED_ROWS = {"squad": 500, "hotpotqa": 60}
_PEER_SETS = ("squad", "squad-unanswerable", "hotpotqa")
_WRONG_SHARE = 0.4  # that the probes for other writers expect, until they are calibrated


@cache
def practice_examples(model: str) -> list[Example]:
    """SmolLM2 reads English only."""
    pairs = [each for each in practice_twins("train") if model == DEFAULT or each.language == "en"]
    rows = [row for each in pairs for row in (each.right, each.wrong)]
    return given_examples(model, [*rows, *corrupted_practice(pairs), *extractive_practice(pairs)])


def public_examples(model: str, names: Collection[str]) -> list[Example]:
    """Corrupted answers, and another local model's real ones."""
    rows = [row for name, count in _CORRUPTED_ROWS.items() for row in load(name, "pretrain", count)]
    made = given_examples(model, list(corrupted_rows(read_rows(rows))))
    rows = [row for name in _PEER_SETS for row in load(name, "pretrain", _FEW_ROWS)]
    answers = answers_of(SMALL if model == DEFAULT else DEFAULT, rows)
    real = given_examples(model, read_rows([{**row, "answer": each} for row, each in zip(rows, answers, strict=True)]))
    kept = {row["id"] for name in names for row in load(name, "pretrain", _CORRUPTED_ROWS.get(name))}
    return [each for each in made + real if str(each.row.id).partition("/")[0].removesuffix("-bare") in kept]


def own_rows(model: str, names: Collection[str] = tuple(SIZES["pretrain"])) -> list[dict]:
    return [row for name in names for row in load(name, "pretrain", None if model == DEFAULT else _FEW_ROWS)]


def pretrained(
    model: str, given: Sequence[Example], own: Sequence[Example], writers: Sequence[Writer], is_prior: bool = False
) -> dict[Writer, Probe]:
    """One claim head serves both. It alone judges another writer; on own answers, every signal stands beside it."""
    everything = [*given, *own]
    head, verdicts = fit_claim_head(everything, with_states=not is_prior, validate=True)
    judged = [
        replace(each, reading=each.reading | verdict.as_reading())
        for each, verdict in zip(everything, verdicts, strict=True)
    ]
    directions = {} if is_prior else shipped(model, "paper").directions

    def fitted(writer: Writer, examples: Sequence[Example], unused: Collection[str]) -> Probe:
        examples = [replace(each, reading=_without(each.reading, unused)) for each in examples]
        recipe = Recipe("auto", writer, Framing(), directions=directions)
        facts = {"grader": "match" if writer == "self" else "the practice set's labels, rules and match"}
        if is_prior:
            probe, _ = fit_probe(examples, reader_of(model).facts, recipe, {}, facts)
            probe = _changed(replace(probe, fingerprint=None), model=None, metrics={})
        else:
            probe, _ = fit_examples(examples, reader_of(model), recipe, facts)
        return _changed(replace(probe, claims=head), calibrated=False, left_out={})

    unportable = [name for name, source in SIGNALS.items() if is_prior and not source.is_portable]
    parts = {"other": (_thinned(judged[: len(given)]), SIGNALS), "self": (judged[len(given) :], unportable)}
    return {writer: fitted(writer, *parts[writer]) for writer in writers}


def _without(reading: dict[str, np.ndarray], names: Collection[str]) -> dict[str, np.ndarray]:
    return {name: value for name, value in reading.items() if name not in names}


def _thinned(examples: Sequence[Example]) -> list[Example]:
    right, wrong = ([each for each in examples if each.wrong == side] for side in (False, True))
    count = round(len(right) * _WRONG_SHARE / (1 - _WRONG_SHARE))
    return right + [wrong[at] for at in np.random.default_rng(0).permutation(len(wrong))[:count]]


def _changed(probe: Probe, **info: object) -> Probe:
    return replace(probe, info=probe.info.model_copy(update=info))


def ship(name: str, probe: Probe) -> None:
    folder = SHIPPED / f"{name}-{probe.info.method}-{probe.info.writer}"
    write_together({folder / file: content for file, content in folder_files(probe).items()})
    print(folder.name, {key: probe.info.metrics.get(key) for key in ("n", "accuracy", "prr", "auroc", "ece")})


def paper(model: str) -> Probe:
    framing = Framing(reads="whole")
    examples, _ = make_examples(read_rows(own_rows(model)), reader_of(model), framing, make_grader("match"))
    probe, _ = fit_examples(examples, reader_of(model), Recipe("paper", "self", framing), {"grader": "match"})
    return _changed(probe, calibrated=False)


def main(model: str) -> None:
    """SmolLM2-360M keeps its probes for its own answers, which the comparison with other detectors measured."""
    given, own = practice_examples(model), []
    if model != MEDIUM:
        given, own = given + public_examples(model, tuple(SIZES["pretrain"])), examples_of(model, own_rows(model))
    if model == DEFAULT:
        ship(_NAMES[model], paper(model))
        for probe in pretrained(model, given, own, get_args(Writer), is_prior=True).values():
            ship("prior", probe)
    for probe in pretrained(model, given, own, get_args(Writer) if own else ["other"]).values():
        ship(_NAMES[model], probe)


if __name__ == "__main__":
    for name in sys.argv[1:] or _NAMES:
        main(name)
