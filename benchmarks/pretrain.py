"""Fits every shipped probe on `pretrain` rows: `python -m benchmarks.pretrain [own] [others] [priors]`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from featuregap_rag.calibrate.calibration import fit_examples, folder_files
from featuregap_rag.calibrate.fitting.probes import Recipe
from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.calibrate.saving import write_together
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import SHIPPED
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS
from featuregap_rag.signals.reading import SIGNALS
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE

from .corruptions import made_answers
from .models import DEFAULT, LARGE, SMALL, answers_of, examples_of, reader_of, shipped
from .sets import MAIN_SETS, pretrain_rows

_NAMES = {SMALL: "smollm2-135m", DEFAULT: "smollm2-360m"}
_OWN_ROWS = {SMALL: 72, DEFAULT: None}  # of each set; the small model only serves the tests
_OTHERS_ROWS = {SMALL: (72, 16), DEFAULT: (24, 3)}  # of each set: for the peer and made answers; for the large model
_RECIPE = Recipe("auto", "self", DEFAULT_TEMPLATE, DEFAULT_MAX_NEW_TOKENS)


def others_rows(model: str) -> list[dict[str, Any]]:
    peer = DEFAULT if model == SMALL else SMALL
    many, few = _OTHERS_ROWS[model]
    asked = {peer: pretrain_rows(many), LARGE: pretrain_rows(few, MAIN_SETS)}
    written = [
        {**row, "answer": answer}
        for writer, rows in asked.items()
        for row, answer in zip(rows, answers_of(writer, rows), strict=True)
    ]
    return written + list(made_answers(pretrain_rows(many, MAIN_SETS)))


def pretrained(model: str, examples: Sequence[Example], recipe: Recipe) -> Probe:
    probe, _ = fit_examples(examples, reader_of(model), recipe, {"grader": "match"})
    return replace(probe, info=probe.info.model_copy(update={"calibrated": False}))


def prior(probe: Probe) -> Probe:
    """Pretraining fits each signal alone, so those that mean the same on every model stand without the rest."""
    heads = {name: head for name, head in probe.heads.items() if name in SIGNALS and SIGNALS[name].is_portable}
    return Probe(probe.info.model_copy(update={"model": None, "metrics": {}, "traffic": {}, "left_out": {}}), heads)


def ship(name: str, probe: Probe) -> None:
    folder = SHIPPED / f"{name}-{probe.info.method}-{probe.info.writer}"
    write_together({folder / file: content for file, content in folder_files(probe).items()})
    print(folder.name, {key: probe.info.metrics.get(key) for key in ("n", "accuracy", "prr", "auroc", "ece")})


def own() -> None:
    for model, name in _NAMES.items():
        examples = examples_of(model, pretrain_rows(_OWN_ROWS[model]))
        for method in ("paper", "auto"):
            ship(name, pretrained(model, examples, replace(_RECIPE, method=method)))


def others() -> None:
    for model, name in _NAMES.items():
        recipe = replace(_RECIPE, writer="other", directions=shipped(model, "paper").directions)
        ship(name, pretrained(model, examples_of(model, others_rows(model)), recipe))


def priors() -> None:
    for writer in ("self", "other"):
        ship("prior", prior(shipped(DEFAULT, writer=writer)))


if __name__ == "__main__":
    parts = {"own": own, "others": others, "priors": priors}
    for part in sys.argv[1:] or parts:
        parts[part]()
