"""Fits every shipped probe on `pretrain` rows: `python -m benchmarks.pretrain [own] [others] [priors]`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featuregap_rag.calibrate.assessment import Assessment
from featuregap_rag.calibrate.calibration import folder_files
from featuregap_rag.calibrate.examples import Example, groups_of, wrong_of
from featuregap_rag.calibrate.fitting.validation import Fitter, cross_validate
from featuregap_rag.calibrate.probe_fitting import Recipe, fit_probe
from featuregap_rag.calibrate.saving import write_together
from featuregap_rag.probe import Probe, ProbeInfo
from featuregap_rag.probe_store import SHIPPED
from featuregap_rag.prompt import DEFAULT_TEMPLATE
from featuregap_rag.reading import SIGNALS
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS
from featuregap_rag.score import Writer

from .corruptions import made_answers
from .models import DEFAULT, LARGE, SMALL, answers_of, examples_of, reader_of, shipped
from .sets import FEW, MAIN_SETS, pretrain_rows

_NAMES = {SMALL: "smollm2-135m", DEFAULT: "smollm2-360m"}
_OWN_ROWS = {SMALL: 72, DEFAULT: None}  # of each set; the small model only serves the tests
_FEWEST = 8  # rows of each set that the large model answers, since it is slow
_RECIPE = Recipe("auto", "self", DEFAULT_TEMPLATE, DEFAULT_MAX_NEW_TOKENS)


def others_rows(model: str) -> list[dict[str, Any]]:
    peer = DEFAULT if model == SMALL else SMALL
    asked = {peer: pretrain_rows(FEW), LARGE: pretrain_rows(_FEWEST, MAIN_SETS)}
    written = [
        {**row, "answer": answer}
        for writer, rows in asked.items()
        for row, answer in zip(rows, answers_of(writer, rows), strict=True)
    ]
    return written + list(made_answers(pretrain_rows(FEW, MAIN_SETS)))


def pretrained(model: str, examples: Sequence[Example], recipe: Recipe) -> Probe:
    probe, _ = fit_probe(examples, reader_of(model), recipe, {"grader": "match"})
    return replace(probe, info=probe.info.model_copy(update={"calibrated": False}))


def prior(examples: Sequence[Example], writer: Writer) -> Probe:
    """On several models' rows, and only the signals that mean the same on every model."""
    portable = [name for name, source in SIGNALS.items() if source.is_portable]
    readings = [{name: each.reading[name] for name in portable if name in each.reading} for each in examples]
    fitter = Fitter("auto", readings, wrong_of(examples), groups_of(examples), depth=0)
    fit = cross_validate(fitter, np.arange(len(examples)))
    scores = fit.uncertainty, fit.cross_fitted
    metrics = Assessment(examples, *scores, fit.uncertainty < 0.5, 0.5, fit.contributions, None).metrics()
    settings = {"template": DEFAULT_TEMPLATE, "max_new_tokens": DEFAULT_MAX_NEW_TOKENS, "calibrated": False}
    info = ProbeInfo(
        model=None,
        method="auto",
        writer=writer,
        bias=fit.linear.bias,
        metrics=metrics | {"grader": "match"},
        **settings,
    )
    return Probe(info, fit.linear.heads)


def ship(name: str, probe: Probe) -> None:
    folder = SHIPPED / f"{name}-{probe.info.method}-{probe.info.writer}"
    write_together({folder / file: content for file, content in folder_files(probe).items()})
    print(folder.name, {key: probe.info.metrics[key] for key in ("n", "accuracy", "prr", "auroc", "ece")}, flush=True)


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
    ship("prior", prior([each for model in _NAMES for each in examples_of(model, pretrain_rows(FEW))], "self"))
    ship("prior", prior([each for model in _NAMES for each in examples_of(model, others_rows(model))], "other"))


if __name__ == "__main__":
    parts = {"own": own, "others": others, "priors": priors}
    for part in sys.argv[1:] or parts:
        parts[part]()
