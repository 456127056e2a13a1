"""One offline HTML file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from featuregap_rag import display
from featuregap_rag.backends.scoring import score_of
from featuregap_rag.probe.probe import Probe

from ..fitting.assessment import Assessment
from ..fitting.metrics import reliability
from ..readings.examples import Example
from . import charts, summary
from .card import probe_facts
from .mistakes import mistake_rates, with_perfect_judge
from .templates import render

_MISTAKES = 10  # of each kind
_MOST_STEPS = 500
_SHARES = [0, 0.25, 0.5, 0.75, 1]


def render_report(assessment: Assessment, metrics: Mapping[str, Any], probe: Probe) -> str:
    return render(
        "report.html",
        summary=summary,
        frame=charts,
        metrics=metrics,
        facts=probe_facts(probe),
        needless=[refusal for refusal in assessment.refusals if not refusal.is_right][:_MISTAKES],
        **(_ranking(assessment, probe) if assessment.examples else {}),
    )


def _ranking(assessment: Assessment, probe: Probe) -> dict[str, Any]:
    steps = _threshold_steps(assessment)
    fitted = probe.info.metrics
    risks = [(step["coverage"], step["risk"]) for step in steps if step["coverage"]]
    risk_ticks = charts.ticks([y for _, y in risks])
    bins = [(said, seen) for said, seen, _ in reliability(assessment.cross_fitted, assessment.wrong)]
    by_layer = {name: list(enumerate(values)) for name, values in fitted.get("by_layer", {}).items()}
    by_labels = fitted.get("by_labels")
    return {
        "outlook": summary.outlook(fitted),
        "by_share": [
            {"share": 0, **mistake_rates(assessment.accepted, assessment.wrong)},
            *with_perfect_judge(assessment),
        ],
        "steps": steps,
        "first_step": next(index for index, step in enumerate(steps) if step["threshold"] == assessment.threshold),
        "risk": charts.Chart({"risk": risks}, "Questions answered", "Wrong among them", _SHARES, risk_ticks, True),
        "reliability": charts.Chart(
            {"this probe": bins, "ideal": [(0, 0), (1, 1)]}, "Uncertainty", "Wrong in fact", _SHARES, _SHARES, True
        ),
        "by_layer": by_layer and charts.line_chart(by_layer, "Layer", "PRR"),
        "by_labels": by_labels and charts.line_chart({"PRR": by_labels}, "Labels", "PRR"),
        "shares": _signal_shares(assessment),
        "missed": _mistakes(assessment, probe, wrong=True),
        "doubted": _mistakes(assessment, probe, wrong=False),
    }


def _threshold_steps(assessment: Assessment) -> list[dict[str, float]]:
    uncertainty = assessment.uncertainty
    wrong = assessment.wrong
    levels = np.quantile(uncertainty, np.linspace(0, 1, _MOST_STEPS), method="nearest")
    steps = []
    for threshold in np.unique([*levels, assessment.threshold, 1.0]):
        accepted = uncertainty < threshold
        steps.append(
            {
                "threshold": float(threshold),
                "coverage": float(accepted.mean()),
                "risk": float(wrong[accepted].sum() / max(accepted.sum(), 1)),
                "kept": float(accepted[~wrong].sum() / max((~wrong).sum(), 1)),
            }
        )
    return steps


def _signal_shares(assessment: Assessment) -> list[tuple[str, float]]:
    """By how far each signal moves the log-odds from row to row."""
    spreads = {name: float(values.std()) for name, values in assessment.contributions.items()}
    total = sum(spreads.values()) or 1
    return sorted(((name, spread / total) for name, spread in spreads.items()), key=lambda pair: -pair[1])


def _mistakes(assessment: Assessment, probe: Probe, wrong: bool) -> list[tuple[Example, str]]:
    """The wrong answers that the probe was surest of, or the right ones that it doubted most."""
    uncertainty = assessment.uncertainty
    rows = np.flatnonzero((assessment.wrong == wrong) & ((uncertainty < assessment.threshold) == wrong))
    surest = sorted(rows.tolist(), key=lambda row: uncertainty[row], reverse=not wrong)[:_MISTAKES]
    return [(assessment.examples[row], _drawn(assessment.examples[row], probe, uncertainty[row])) for row in surest]


def _drawn(example: Example, probe: Probe, uncertainty: float) -> str:
    """At its out-of-fold uncertainty, since the final probe may have learned the row. Its sentences move alike."""
    passages = example.row.context or []
    score = score_of(probe, example.reading, example.row.question, passages, example.answer, "reread")
    shift = np.subtract(*logit(np.clip([uncertainty, score.uncertainty or 0], 1e-9, 1 - 1e-9)))
    sentences = [
        claim.model_copy(update={"uncertainty": expit(logit(claim.uncertainty) + shift)}) for claim in score.sentences
    ]
    moved = score.model_copy(update={"uncertainty": uncertainty, "sentences": sentences})
    return display.html(moved.with_threshold(score.threshold), passages)
