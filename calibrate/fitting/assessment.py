"""A probe's scores on graded answers that it was not fitted on, and the figures that follow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Probe
from featuregap_rag.signals.reading import PERPLEXITY

from ..readings.examples import Example, Refusal, groups_of, readings_of, wrong_of
from .metrics import Metric, auroc, ece, interval, prr, resamples
from .thresholds import risk_interval


@dataclass(frozen=True)
class Assessment:
    """Each array has one value for each example."""

    examples: Sequence[Example]
    uncertainty: np.ndarray
    cross_fitted: np.ndarray  # for reliability: not even its rescaling saw the row's label
    accepted: np.ndarray
    threshold: float
    contributions: Mapping[str, np.ndarray]
    pretrained: Probe | None  # to compare with
    refusals: Sequence[Refusal] = ()

    @classmethod
    def of_probe(
        cls, linear: Linear, threshold: float, examples: Sequence[Example], pretrained: Probe | None
    ) -> "Assessment":
        """Score examples that the probe was not fitted on."""
        readings = readings_of(examples)
        contributions = linear.contributions(readings) if readings else {}
        uncertainty = expit(linear.bias + sum(contributions.values(), np.zeros(len(readings))))
        return cls(
            examples=examples,
            uncertainty=uncertainty,
            cross_fitted=uncertainty,
            accepted=uncertainty < threshold,
            threshold=threshold,
            contributions=contributions,
            pretrained=pretrained,
        )

    @cached_property
    def wrong(self) -> np.ndarray:
        return wrong_of(self.examples)

    def metrics(self) -> dict[str, Any]:
        """Return the figures, with their intervals and the baselines', as plain JSON."""
        wrong = self.wrong
        groups = groups_of(self.examples)
        draws = resamples(groups)
        prr_by_draw = self._by_draw(prr, self.uncertainty, draws)
        baselines = {}
        for name, scores in self._baseline_scores().items():
            baseline_by_draw = self._by_draw(prr, scores, draws)
            baselines[name] = {
                "prr": prr(scores, wrong),
                "auroc": auroc(scores, wrong),
                "intervals": {"prr": interval(baseline_by_draw), "lead": interval(prr_by_draw - baseline_by_draw)},
            }
        accepted = int(self.accepted.sum())
        errors = int(wrong[self.accepted].sum())
        return plain_json(
            {
                "n": len(wrong),
                "accuracy": 1 - wrong.mean(),
                "answer_accuracy": 1 - wrong.mean(),
                "prr": prr(self.uncertainty, wrong),
                "auroc": auroc(self.uncertainty, wrong),
                "ece": ece(self.cross_fitted, wrong),
                "threshold": self.threshold,
                "coverage": accepted / len(wrong),
                "risk": errors / accepted if accepted else None,
                "intervals": {
                    "prr": interval(prr_by_draw),
                    "auroc": interval(self._by_draw(auroc, self.uncertainty, draws)),
                    "risk": risk_interval(wrong[self.accepted], groups[self.accepted]),
                },
                "baselines": baselines,
                "truncated": sum(example.truncated for example in self.examples),
            }
        )

    def _by_draw(self, metric: Metric, scores: np.ndarray, draws: Sequence[np.ndarray]) -> np.ndarray:
        """Return the metric of these scores on each bootstrap draw."""
        return np.array([metric(scores[rows], self.wrong[rows]) for rows in draws])

    def _baseline_scores(self) -> dict[str, np.ndarray]:
        """Return the scores that need no labels: perplexity, and the pretrained probe's if there is one."""
        readings = readings_of(self.examples)
        scores = {"perplexity": np.concatenate([reading[PERPLEXITY] for reading in readings])}
        if self.pretrained:
            scores["pretrained"] = self.pretrained.linear.logits(readings)
        return scores


def outcomes_of(examples: Sequence[Example], refusals: Sequence[Refusal]) -> dict[str, Any]:
    """Return the count of each outcome, and the `accuracy` of answers and refusals together."""
    wrong = sum(example.wrong for example in examples)
    right = len(examples) - wrong
    rightly_refused = sum(refusal.is_right for refusal in refusals)
    outcomes = {
        "right": right,
        "wrong": wrong,
        "rightly_refused": rightly_refused,
        "needlessly_refused": len(refusals) - rightly_refused,
    }
    return {"outcomes": outcomes, "accuracy": (right + rightly_refused) / sum(outcomes.values())}


def without_answers(threshold: float) -> dict[str, Any]:
    """Return the metrics where every answer is a refusal."""
    absent = dict.fromkeys(("answer_accuracy", "prr", "auroc", "ece", "risk"))
    return {"n": 0, "threshold": threshold, "coverage": 0.0, "intervals": {}, "baselines": {}, "truncated": 0} | absent


def plain_json(value: Any) -> Any:
    """Return the value with None for each figure that does not exist, such as the PRR of only right answers."""
    if isinstance(value, dict):
        return {name: plain_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
