"""From graded examples to a probe with its threshold and its measured figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.linear import ClaimJudge
from featuregap_rag.probe.probe import Method, Probe, ProbeInfo
from featuregap_rag.score import Writer
from featuregap_rag.signals.reading import SIGNALS, Reading
from featuregap_rag.signals.states import PAPER_FEATURES
from featuregap_rag.text.language import Language

from ..data.checks import MIN_ROWS, check_enough
from ..readings.examples import Example, groups_of, readings_of, wrong_of
from ..readings.framing import Framing
from ..readings.reader import ModelFacts
from . import thresholds
from .assessment import Assessment, digest_of, plain_json
from .fitter import Fitter
from .marks import Faults
from .paper import Differences, Directions
from .thresholds import Graded
from .validation import Validated, cross_validate

DEFAULT_THRESHOLD = 0.5

_GROUPS_COUNT = "rows that share a `group` or a context may err together and count as one, so label more varied rows"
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
    claims: ClaimJudge | None = None  # it is fitted on marked spans, so labels of whole answers only reweigh it
    uses_marks: bool = False  # the rows' `faults` tune `claims`
    unlabelled: Sequence[Reading] = ()
    right_kept: float | None = None  # sets the threshold, in place of a risk


def fit_probe(
    examples: Sequence[Example], model: ModelFacts, recipe: Recipe, differences: Differences, facts: dict[str, Any]
) -> tuple[Probe, Assessment]:
    """`facts` go among the probe's metrics."""
    rows = readings_of(examples), wrong_of(examples), groups_of(examples)
    fitter = Fitter(recipe.method, *rows, model.depth, recipe.start, differences, recipe.directions, recipe.claims)
    fitter = replace(fitter, faults=faults_of(examples) if recipe.uses_marks else (), unlabelled=recipe.unlabelled)
    fit, assessment = (_certified if recipe.certify else _estimated)(examples, fitter, recipe)
    metrics = assessment.metrics() | facts
    metrics |= plain_json({"by_layer": fit.by_layer, "by_labels": fit.by_labels, "rows_digest": digest_of(examples)})
    metrics["tuned_to_marks"] = fit.linear.claims is not recipe.claims
    if recipe.max_risk is not None:
        metrics |= {"max_risk": recipe.max_risk, "certified": recipe.certify}
    wanted = [*PAPER_FEATURES, *(SIGNALS if recipe.method == "auto" else ())] if model.depth else []
    info = ProbeInfo(
        model=model.name,
        revision=model.revision,
        method=recipe.method,
        writer=recipe.writer,
        calibrated=True,
        template=recipe.framing.template,
        any_prompt=bool(recipe.method == "auto" and recipe.start and recipe.start.info.any_prompt),
        languages=_languages(examples, recipe.start),
        max_new_tokens=recipe.framing.max_new_tokens,
        reads=recipe.framing.reads,
        threshold=assessment.threshold,
        bias=fit.linear.bias,
        left_out={
            name: _WHY_LEFT_OUT.get(name, "too few rows gave it") for name in wanted if name not in fit.linear.heads
        },
        metrics=metrics,
    )
    return Probe(info, fit.linear.heads, model.fingerprint, fit.directions, fit.linear.claims), assessment


def _languages(examples: Sequence[Example], start: Probe | None) -> dict[str, bool]:
    """The starting probe's, and those in which there are rows enough for the report to tell how well it does."""
    counts = Counter(Language.of(each.row.question, each.context).code for each in examples)
    inherited = (start.info.languages or {"en": True}) if start else {}
    return inherited | {code: True for code, count in counts.items() if count >= min(MIN_ROWS, len(examples) / 2)}


def faults_of(examples: Sequence[Example]) -> list[Faults]:
    return [(each.row.faults or None) if each.wrong else [] for each in examples]


def _estimated(examples: Sequence[Example], fitter: Fitter, recipe: Recipe) -> tuple[Validated, Assessment]:
    """Fit on all rows, and measure out of fold."""
    fit = cross_validate(fitter, np.arange(len(examples)))
    threshold = DEFAULT_THRESHOLD
    if recipe.right_kept is not None:
        threshold = float(np.quantile(fit.uncertainty[~fitter.wrong], recipe.right_kept))
    accepted = fit.uncertainty < threshold
    if recipe.max_risk is not None:
        held_out = [rows for _, rows in fit.folds]
        threshold, accepted = thresholds.estimate(fit.uncertainty, fitter.wrong, held_out, recipe.max_risk)
    scores = fit.uncertainty, fit.cross_fitted, accepted, threshold, fit.contributions
    return fit, Assessment(examples, *scores, recipe.start)


def _certified(examples: Sequence[Example], fitter: Fitter, recipe: Recipe) -> tuple[Validated, Assessment]:
    """Half of the groups fit the probe, and the other half test its thresholds. Labels have no say in the split."""
    assert recipe.max_risk is not None
    groups = groups_of(examples, strictly=True)
    is_fitted = np.isin(groups, np.random.default_rng(0).permutation(np.unique(groups))[::2])
    fitted = np.flatnonzero(is_fitted)
    held = np.flatnonzero(~is_fitted)
    if not len(held):
        raise FeatureGapError(f"--certify finds no group to keep apart; {_GROUPS_COUNT}")
    check_enough(fitter.wrong[fitted].tolist(), " in the half that --certify leaves for fitting")
    fit = cross_validate(fitter, fitted)
    apart = [examples[row] for row in held.tolist()]
    seen = Assessment.of_probe(fit.linear, DEFAULT_THRESHOLD, apart, recipe.start)
    guide = Graded(fit.uncertainty, fitter.wrong[fitted], groups[fitted])
    held_out = Graded(seen.uncertainty, seen.wrong, groups[held])
    threshold = thresholds.certify(guide, held_out, recipe.max_risk)
    if threshold is None:
        pooled = Graded(*map(np.concatenate, zip(guide, held_out, strict=True)))
        raise FeatureGapError(_why_uncertified(pooled, recipe.max_risk))
    return fit, Assessment.of_probe(fit.linear, threshold, apart, recipe.start)


def _why_uncertified(rows: Graded, risk: float) -> str:
    count, groups, needed = len(rows.wrong), len(set(rows.groups)), thresholds.labels_to_certify(rows, risk)
    outlook = "at these error rates no number of labels would do"
    if needed:
        outlook = f"about {max(2 * needed, round(1.5 * count)):,} labels might do"
    grouping = f". They lie in {groups} groups; {_GROUPS_COUNT}" if groups < 0.8 * count else ""
    return (
        f"no threshold can be certified for a risk of {risk:g} with {count} labels; {outlook}{grouping}. "
        "Allow more risk, or leave --certify out for an estimate"
    )
