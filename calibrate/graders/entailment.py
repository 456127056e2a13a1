"""Grades by whether the answer implies a reference, according to an entailment model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from featuregap_rag.errors import FeatureGapError, describe

from .base import Grader, Verdict

DEFAULT_ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-small"


class EntailmentGrader(Grader):
    def __init__(self, model: str = DEFAULT_ENTAILMENT_MODEL) -> None:
        self._model = model
        self.name = f"entailment:{model}"

    def compare(self, question: str, answer: str, references: Sequence[str]) -> Verdict:
        # A bare "Paris" states nothing, so each side carries the question.
        pairs = [{"text": f"{question} {answer}", "text_pair": f"{question} {reference}"} for reference in references]
        results = self._classify(pairs, top_k=None, truncation=True)
        return Verdict.of(
            any(_entails(label["label"]) and label["score"] > 0.5 for labels in results for label in labels)
        )

    @cached_property
    def _classify(self) -> Any:
        from transformers import pipeline

        try:
            classify = pipeline("text-classification", self._model, dtype="float32")
        except Exception as error:
            raise FeatureGapError(f"cannot load the grader {self._model!r}: {describe(error)[:300]}") from error
        if not any(map(_entails, (classify.model.config.id2label or {}).values())):
            raise FeatureGapError(f"the grader {self._model!r} has no label for entailment")
        return classify


def _entails(label: str) -> bool:
    return label.casefold().startswith("entail")
