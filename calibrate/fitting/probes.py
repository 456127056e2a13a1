"""From graded examples to a probe with its threshold and its measured figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.linear import ClaimJudge, Linear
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
from .assessment import Assessment, plain_json
from .fitter import Fitter
from .folds import Fold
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
    """How a probe is to be fitted."""

    method: Method
    writer: Writer
    framing: Framing
    start: Probe | None = None  # what `auto` adapts; None to pretrain
    directions: Directions = field(default_factory=dict)  # where known, they save five passes a row
    max_risk: float | None = None
    certify: bool = False
    claims: ClaimJudge | None = None
    tunes_claims: bool = False  # the labels tune a checker, and the rows' `faults` a checker or a claim head
    unlabelled: Sequence[Reading] = ()
    right_kept: float | None = None  # sets the threshold, in place of a risk


def fit_probe(
    examples: Sequence[Example], model: ModelFacts, recipe: Recipe, differences: Differences, facts: dict[str, Any]
) -> tuple[Probe, Assessment]:
    """Return the fitted probe, and its scores on rows that it was not fitted on. `facts` go among its metrics."""
    fitter = Fitter(
        method=recipe.method,
        readings=readings_of(examples),
        wrong=wrong_of(examples),
        groups=groups_of(examples),
        depth=model.depth,
        start=recipe.start,
        differences=differences,
        known_directions=recipe.directions,
        claims=recipe.claims,
        faults=faults_of(examples) if recipe.tunes_claims else (),
        unlabelled=recipe.unlabelled,
    )
    if recipe.certify:
        fit, assessment = _fit_and_certify(examples, fitter, recipe)
    else:
        fit, assessment = _fit_and_estimate(examples, fitter, recipe)

    metrics = assessment.metrics() | facts
    metrics |= plain_json({"by_layer": fit.by_layer, "by_labels": fit.by_labels})
    metrics |= _tuning(fit.linear, recipe)
    if recipe.max_risk is not None:
        metrics |= {"max_risk": recipe.max_risk, "certified": recipe.certify}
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
        left_out=_signals_left_out(fit, fitter),
        metrics=metrics,
    )
    return Probe(info, fit.linear.heads, model.fingerprint, fit.directions, fit.linear.claims), assessment


def faults_of(examples: Sequence[Example]) -> list[Faults]:
    """Return each example's wrong spans: none if it is right, and None if it is wrong but has no marks."""
    faults: list[Faults] = []
    for example in examples:
        if example.wrong:
            faults.append(example.row.faults or None)
        else:
            faults.append([])
    return faults


def _tuning(linear: Linear, recipe: Recipe) -> dict[str, bool]:
    """Return the metrics that say whether the labels tuned what judges the claims."""
    is_tuned = linear.claims is not recipe.claims
    if not (recipe.tunes_claims and isinstance(recipe.claims, Checker)):
        return {"tuned_to_marks": is_tuned}
    was_tuned = recipe.start is not None and has_tuned_checker(recipe.start)
    return {"checker_tuned": is_tuned, "checker_tuned_before": was_tuned}


def has_tuned_checker(probe: Probe) -> bool:
    """Tell whether this probe's calibration, or one that it started from, tuned its checker."""
    metrics = probe.info.metrics
    return bool(metrics.get("checker_tuned") or metrics.get("checker_tuned_before"))


def _signals_left_out(fit: Validated, fitter: Fitter) -> dict[str, str]:
    """Return the signals that the method uses but could not offer to the fit, each with the reason."""
    if not fitter.depth:  # a probe for log-probabilities is not expected to have them
        return {}
    wanted = list(PAPER_FEATURES)
    offered = set(fit.linear.heads)
    if fitter.method == "auto":
        wanted.extend(SIGNALS)
        offered.update(fit.directions, *fitter.readings)
    return {name: _WHY_LEFT_OUT.get(name, "too few rows gave it") for name in wanted if name not in offered}


def _languages(examples: Sequence[Example], start: Probe | None) -> dict[str, bool]:
    """Return the starting probe's languages, and those with rows enough for the report to tell how well it does."""
    languages: dict[str, bool] = {}
    if start:
        languages.update(start.info.languages or {"en": True})
    counts = Counter(Language.of(example.row.question, example.context).code for example in examples)
    enough = min(MIN_ROWS, len(examples) / 2)
    for code, count in counts.items():
        if count >= enough:
            languages[code] = True
    return languages


def _fit_and_estimate(examples: Sequence[Example], fitter: Fitter, recipe: Recipe) -> tuple[Validated, Assessment]:
    """Fit on all rows, and choose the threshold and measure out of fold."""
    fit = cross_validate(fitter, np.arange(len(examples)))
    threshold = DEFAULT_THRESHOLD
    if recipe.right_kept is not None:
        threshold = float(np.quantile(fit.uncertainty[~fitter.wrong], recipe.right_kept))
    accepted = fit.uncertainty < threshold
    if recipe.max_risk is not None:
        held_out = [fold.held for fold in fit.folds]
        threshold, accepted = thresholds.estimate(fit.uncertainty, fitter.wrong, held_out, recipe.max_risk)
    assessment = Assessment(
        examples=examples,
        uncertainty=fit.uncertainty,
        cross_fitted=fit.cross_fitted,
        accepted=accepted,
        threshold=threshold,
        contributions=fit.contributions,
        pretrained=recipe.start,
    )
    return fit, assessment


def _fit_and_certify(examples: Sequence[Example], fitter: Fitter, recipe: Recipe) -> tuple[Validated, Assessment]:
    """Fit on half of the groups, and test thresholds on the other half. Raise if none can be certified."""
    assert recipe.max_risk is not None
    groups = groups_of(examples, strictly=True)
    fitted, held = _halves(groups)
    if not len(held):
        raise FeatureGapError(f"--certify finds no group to keep apart; {_GROUPS_COUNT}")
    check_enough(fitter.wrong[fitted].tolist(), " in the half that --certify leaves for fitting")
    fit = cross_validate(fitter, fitted)

    held_examples = [examples[row] for row in held.tolist()]
    held_scores = Assessment.of_probe(fit.linear, DEFAULT_THRESHOLD, held_examples, recipe.start)
    guide = Graded(fit.uncertainty, fitter.wrong[fitted], groups[fitted])
    held_out = Graded(held_scores.uncertainty, held_scores.wrong, groups[held])
    threshold = thresholds.certify(guide, held_out, recipe.max_risk)
    if threshold is None:
        raise FeatureGapError(_why_uncertified(guide, held_out, recipe.max_risk))
    return fit, Assessment.of_probe(fit.linear, threshold, held_examples, recipe.start)


def _halves(groups: np.ndarray) -> Fold:
    """Split the groups in two at random. Labels have no say in the split."""
    shuffled = np.random.default_rng(0).permutation(np.unique(groups))
    is_fitted = np.isin(groups, shuffled[::2])
    return Fold(fitted=np.flatnonzero(is_fitted), held=np.flatnonzero(~is_fitted))


def _why_uncertified(guide: Graded, held_out: Graded, risk: float) -> str:
    """Return the message that no threshold is certified, with what might help."""
    rows = Graded(
        uncertainty=np.concatenate([guide.uncertainty, held_out.uncertainty]),
        wrong=np.concatenate([guide.wrong, held_out.wrong]),
        groups=np.concatenate([guide.groups, held_out.groups]),
    )
    label_count = len(rows.wrong)
    group_count = len(set(rows.groups))
    held_out_needed = thresholds.labels_to_certify(rows, risk)
    outlook = "at these error rates no number of labels would do"
    if held_out_needed:
        needed = max(2 * held_out_needed, round(1.5 * label_count))
        outlook = f"about {needed:,} labels might do"
    if group_count < 0.8 * label_count:
        outlook += f". They lie in {group_count} groups; {_GROUPS_COUNT}"
    return (
        f"no threshold can be certified for a risk of {risk:g} with {label_count} labels; {outlook}. "
        "Allow more risk, or leave --certify out for an estimate"
    )
