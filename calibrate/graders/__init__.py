"""Graders say whether an answer is right, wrong or not attempted, given its references."""

from featuregap_rag.errors import FeatureGapError

from .base import Grader, Verdict
from .entailment import DEFAULT_ENTAILMENT_MODEL, EntailmentGrader
from .judge import JudgeGrader
from .match import MatchGrader

__all__ = ["Grader", "Verdict", "make_grader"]


def make_grader(name: str, judge_url: str | None = None) -> Grader:
    """`match`, `entailment`, `entailment:MODEL` or `judge:MODEL`."""
    kind, _, model = name.partition(":")
    if kind == "judge" and model:
        return JudgeGrader(model, judge_url)
    if judge_url:
        raise FeatureGapError("a judge's URL needs the grader judge:MODEL")
    if kind == "entailment":
        return EntailmentGrader(model or DEFAULT_ENTAILMENT_MODEL)
    if name == "match":
        return MatchGrader()
    raise FeatureGapError(f"there is no grader {name!r}; choose match, entailment[:MODEL] or judge:MODEL")
