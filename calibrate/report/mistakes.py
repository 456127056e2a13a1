"""The two mistakes that a team feels, with and without a judge."""

from typing import Any

import numpy as np

from featuregap_rag.backends.judge_band import sent_to_judge

from ..fitting.assessment import Assessment

_SHARES = (0.1, 0.2, 0.5)


def mistake_rates(accepted: np.ndarray, wrong: np.ndarray) -> dict[str, float | None]:
    """Return the share of right answers that are withheld, and of wrong ones that pass; None where there are none."""
    return {"right_withheld": _share(~accepted[~wrong]), "wrong_passed": _share(accepted[wrong])}


def with_perfect_judge(assessment: Assessment) -> list[dict[str, Any]]:
    """Return the rates if a judge that always agrees with the labels got 10%, 20% or 50% of the answers."""
    steps = []
    for share in _SHARES:
        sent = sent_to_judge(assessment.uncertainty.tolist(), assessment.threshold, share)
        accepted = assessment.accepted.copy()
        accepted[sent] = ~assessment.wrong[sent]
        steps.append({"share": share, **mistake_rates(accepted, assessment.wrong)})
    return steps


def with_verdicts(assessment: Assessment, is_right: dict[int, bool]) -> dict[str, Any]:
    """Return the figures once a judge's verdicts, by the answers' indices, have replaced the probe's."""
    judged = list(is_right)
    wrong = assessment.wrong
    accepted = assessment.accepted.copy()
    accepted[judged] = list(is_right.values())
    return {
        **mistake_rates(accepted, wrong),
        "coverage": _share(accepted),
        "risk": _share(wrong[accepted]),
        "judged": len(judged),
        "judge_agrees": int((accepted != wrong)[judged].sum()),
        "probe_agrees": int((assessment.accepted != wrong)[judged].sum()),
    }


def _share(truths: np.ndarray) -> float | None:
    return float(truths.mean()) if len(truths) else None
