"""A probe's scores on graded answers that it was not fitted on, and the figures that follow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Probe
from featuregap_rag.signals.reading import PERPLEXITY

from ..readings.examples import Example, Refusal, groups_of, readings_of, wrong_of
from .metrics import auroc, ece, interval, prr, resamples
from .thresholds import risk_interval


@dataclass(frozen=True)
class Assessment:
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
        readings = readings_of(examples)
        contributions = linear.contributions(readings) if readings else {}
        uncertainty = expit(linear.bias + sum(contributions.values(), np.zeros(len(readings))))
        return cls(examples, uncertainty, uncertainty, uncertainty < threshold, threshold, contributions, pretrained)

    @cached_property
    def wrong(self) -> np.ndarray:
        return wrong_of(self.examples)

    def metrics(self) -> dict[str, Any]:
        wrong, groups = self.wrong, groups_of(self.examples)
        draws = resamples(groups)
        drawn = np.array([prr(self.uncertainty[rows], wrong[rows]) for rows in draws])
        accepted, errors = int(self.accepted.sum()), int(wrong[self.accepted].sum())
        baselines = {}
        for name, scores in self._baselines().items():
            theirs = np.array([prr(scores[rows], wrong[rows]) for rows in draws])
            baselines[name] = {
                "prr": prr(scores, wrong),
                "auroc": auroc(scores, wrong),
                "intervals": {"prr": interval(theirs), "lead": interval(drawn - theirs)},
            }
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
                    "prr": interval(drawn),
                    "auroc": interval([auroc(self.uncertainty[rows], wrong[rows]) for rows in draws]),
                    "risk": risk_interval(wrong[self.accepted], groups[self.accepted]),
                },
                "baselines": baselines,
                "truncated": sum(each.truncated for each in self.examples),
            }
        )

    def _baselines(self) -> dict[str, np.ndarray]:
        readings = readings_of(self.examples)
        baselines = {"perplexity": np.concatenate([reading[PERPLEXITY] for reading in readings])}
        return baselines | ({"pretrained": self.pretrained.linear.logits(readings)} if self.pretrained else {})


def outcomes_of(examples: Sequence[Example], refusals: Sequence[Refusal]) -> dict[str, Any]:
    """Here `accuracy` is of answers and refusals together."""
    wrong, rightly = sum(each.wrong for each in examples), sum(each.is_right for each in refusals)
    outcomes = {"right": len(examples) - wrong, "wrong": wrong}
    outcomes |= {"rightly_refused": rightly, "needlessly_refused": len(refusals) - rightly}
    return {"outcomes": outcomes, "accuracy": (outcomes["right"] + rightly) / sum(outcomes.values())}


def without_answers(threshold: float) -> dict[str, Any]:
    """The metrics where every answer is a refusal."""
    absent = dict.fromkeys(("answer_accuracy", "prr", "auroc", "ece", "risk"))
    return {"n": 0, "threshold": threshold, "coverage": 0.0, "intervals": {}, "baselines": {}, "truncated": 0} | absent


def digest_of(examples: Sequence[Example]) -> str:
    """Tells later whether a probe is being measured on the very rows that it was fitted on."""
    return digest([each.key for each in examples])


def plain_json(value: Any) -> Any:
    """A figure that does not exist, such as the PRR of answers that are all right, becomes None."""
    if isinstance(value, dict):
        return {name: plain_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
