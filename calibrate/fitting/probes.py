"""From graded examples to a probe with its threshold and its measured figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.probe import Method, Probe, ProbeInfo
from featuregap_rag.score import Writer
from featuregap_rag.signals.reading import SIGNALS
from featuregap_rag.signals.states import PAPER_FEATURES

from ..readings.examples import Example, groups_of, readings_of, wrong_of
from ..readings.framing import Framing
from ..readings.reader import ModelFacts
from . import thresholds
from .assessment import Assessment, digest_of, plain_json
from .paper import Differences, Directions
from .validation import Fitter, Validated, cross_validate

MIN_ROWS = 16
MIN_OF_EACH_CLASS = 3
DEFAULT_THRESHOLD = 0.5

_WHY_LEFT_OUT = {
    "attention": "this model's attention does not go through a kernel that can be read, such as SDPA",
    "question": "the prompt does not end with the question, after the context",
    "context_comprehension": "too few rows have a reference or an answer labelled correct",
}


@dataclass(frozen=True)
class Recipe:
    method: Method
    writer: Writer
    framing: Framing
    start: Probe | None = None  # what `auto` adapts; None to pretrain
    directions: Directions = field(default_factory=dict)  # where known, they save five passes a row
    max_risk: float | None = None
    certify: bool = False
    claims: ClaimHead | None = None  # it is fitted on marked spans, so labels of whole answers only reweigh it


def check_enough(wrong: Sequence[bool], note: str = "") -> None:
    count, errors = len(wrong), sum(wrong)
    if count < MIN_ROWS:
        raise FeatureGapError(f"too few rows: {count} can be used{note}; calibrating needs {MIN_ROWS}, and better 64")
    if errors in (0, count):
        raise FeatureGapError(
            f"the labels are of one class only: all {count} answers are {'wrong' if errors else 'right'}{note}, "
            "and calibrating needs both right and wrong ones"
        )
    if min(errors, count - errors) < MIN_OF_EACH_CLASS:
        raise FeatureGapError(
            f"too few rows of one class: {count - errors} answers are right and {errors} wrong{note}; "
            f"calibrating needs {MIN_OF_EACH_CLASS} of each"
        )


def fit_probe(
    examples: Sequence[Example], model: ModelFacts, recipe: Recipe, differences: Differences, facts: dict[str, Any]
) -> tuple[Probe, Assessment]:
    """`facts` go among the probe's metrics."""
    rows = readings_of(examples), wrong_of(examples), groups_of(examples)
    fitter = Fitter(recipe.method, *rows, model.depth, recipe.start, differences, recipe.directions, recipe.claims)
    fit, assessment = (_certified if recipe.certify else _estimated)(examples, fitter, recipe)
    metrics = assessment.metrics() | facts
    metrics |= plain_json({"by_layer": fit.by_layer, "by_labels": fit.by_labels, "rows_digest": digest_of(examples)})
    if recipe.max_risk is not None:
        metrics |= {"max_risk": recipe.max_risk, "certified": recipe.certify}
    wanted = [*PAPER_FEATURES, *(SIGNALS if recipe.method == "auto" else ())]
    info = ProbeInfo(
        model=model.name,
        method=recipe.method,
        writer=recipe.writer,
        calibrated=True,
        template=recipe.framing.template,
        max_new_tokens=recipe.framing.max_new_tokens,
        reads=recipe.framing.reads,
        threshold=assessment.threshold,
        bias=fit.linear.bias,
        left_out={
            name: _WHY_LEFT_OUT.get(name, "too few rows gave it") for name in wanted if name not in fit.linear.heads
        },
        metrics=metrics,
    )
    return Probe(info, fit.linear.heads, model.fingerprint, fit.directions, recipe.claims), assessment


def _estimated(examples: Sequence[Example], fitter: Fitter, recipe: Recipe) -> tuple[Validated, Assessment]:
    fit, wrong = cross_validate(fitter, np.arange(len(examples))), fitter.wrong
    threshold, accepted = DEFAULT_THRESHOLD, fit.uncertainty < DEFAULT_THRESHOLD
    if recipe.max_risk is not None:
        if (found := thresholds.threshold_for_risk(fit.uncertainty, wrong, recipe.max_risk)) is None:
            raise FeatureGapError(
                f"no threshold keeps the risk within {recipe.max_risk:g} on these rows, of which {wrong.mean():.0%} "
                "are wrong; allow more risk, or leave --max-risk out and see the report's curve"
            )
        threshold = found
        for fitted, held in fit.folds:  # a threshold looks too good on the rows that chose it
            elsewhere = thresholds.threshold_for_risk(fit.uncertainty[fitted], wrong[fitted], recipe.max_risk)
            accepted[held] = fit.uncertainty[held] < (elsewhere or 0)
    scores = fit.uncertainty, fit.cross_fitted
    return fit, Assessment(examples, *scores, accepted, threshold, fit.contributions, recipe.start)


def _certified(examples: Sequence[Example], fitter: Fitter, recipe: Recipe) -> tuple[Validated, Assessment]:
    """Half of the groups fit the probe, and the other half test its thresholds. Labels have no say in the split."""
    assert recipe.max_risk is not None
    is_fitted = np.isin(fitter.groups, np.random.default_rng(0).permutation(np.unique(fitter.groups))[::2])
    wrong = fitter.wrong[is_fitted]
    check_enough(wrong.tolist(), " in the half that --certify leaves for fitting")
    fit = cross_validate(fitter, np.flatnonzero(is_fitted))
    apart = [examples[row] for row in np.flatnonzero(~is_fitted).tolist()]
    seen = Assessment.of_probe(fit.linear, DEFAULT_THRESHOLD, apart, recipe.start)
    threshold = thresholds.certify((fit.uncertainty, wrong), (seen.uncertainty, seen.wrong), recipe.max_risk)
    if threshold is None:
        pooled = np.concatenate([fit.uncertainty, seen.uncertainty]), np.concatenate([wrong, seen.wrong])
        needed = thresholds.labels_to_certify(*pooled, recipe.max_risk)
        outlook = (
            f"about {max(2 * needed, round(1.5 * len(examples))):,} labels might do"
            if needed
            else "at these error rates no number of labels would do"
        )
        raise FeatureGapError(
            f"no threshold can be certified for a risk of {recipe.max_risk:g} with {len(examples)} labels; {outlook}. "
            "Allow more risk, or leave --certify out for an estimate"
        )
    return fit, Assessment.of_probe(fit.linear, threshold, apart, recipe.start)
