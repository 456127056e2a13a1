"""Fits every shipped probe on `pretrain` rows: `python -m benchmarks.pretrain`."""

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
from .models import DEFAULT, LARGE, SMALL, answers_of, examples_of, reader_of
from .sets import MAIN_SETS, SIZES, load

_FEW = 72  # rows of each set, for the small model and for other writers' answers
_FEWEST = 16  # for the large model, which is slow


def own_rows(model: str) -> list[dict[str, Any]]:
    return [row for name in SIZES["pretrain"] for row in load(name, "pretrain", _FEW if model == SMALL else None)]


def others_rows(model: str) -> list[dict[str, Any]]:
    peer = DEFAULT if model == SMALL else SMALL
    asked = {peer: own_rows(SMALL), LARGE: [row for name in MAIN_SETS for row in load(name, "pretrain", _FEWEST)]}
    written = [
        {**row, "answer": answer}
        for writer, rows in asked.items()
        for row, answer in zip(rows, answers_of(writer, rows), strict=True)
    ]
    return written + list(made_answers([row for name in MAIN_SETS for row in load(name, "pretrain", _FEW)]))


def pretrained(model: str, examples: Sequence[Example], recipe: Recipe) -> Probe:
    probe, _ = fit_probe(examples, reader_of(model), recipe, {"grader": "match"})
    return replace(probe, info=probe.info.model_copy(update={"calibrated": False}))


def prior(examples: Sequence[Example], writer: Writer) -> Probe:
    """On several models' rows, and only the signals that mean the same on every model."""
    portable = [name for name, source in SIGNALS.items() if source.is_portable]
    readings = [{name: each.reading[name] for name in portable if name in each.reading} for each in examples]
    fitter = Fitter("auto", readings, wrong_of(examples), groups_of(examples), depth=0)
    fit = cross_validate(fitter, np.arange(len(examples)))
    metrics = Assessment(examples, fit.uncertainty, fit.uncertainty < 0.5, 0.5, fit.contributions, None).metrics()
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


def ship(name: str, probe: Probe) -> Probe:
    folder = SHIPPED / f"{name}-{probe.info.method}-{probe.info.writer}"
    write_together({folder / file: content for file, content in folder_files(probe).items()})
    print(folder.name, {key: probe.info.metrics[key] for key in ("n", "accuracy", "prr", "auroc", "ece")}, flush=True)
    return probe


def main() -> None:
    pooled: dict[Writer, list[Example]] = {"self": [], "other": []}
    for name, model in (("smollm2-135m", SMALL), ("smollm2-360m", DEFAULT)):
        own, others = examples_of(model, own_rows(model)), examples_of(model, others_rows(model))
        recipe = Recipe("paper", "self", DEFAULT_TEMPLATE, DEFAULT_MAX_NEW_TOKENS)
        directions = ship(name, pretrained(model, own, recipe)).directions
        ship(name, pretrained(model, own, replace(recipe, method="auto")))
        ship(name, pretrained(model, others, replace(recipe, method="auto", writer="other", directions=directions)))
        pooled["self"] += own
        pooled["other"] += others
    for writer, examples in pooled.items():
        ship("prior", prior(examples, writer))


if __name__ == "__main__":
    main()
