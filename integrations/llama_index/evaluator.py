"""The score as a LlamaIndex evaluation."""

import asyncio
from collections.abc import Sequence
from typing import Any

from llama_index.core.evaluation import BaseEvaluator, EvaluationResult

from featuregap_rag import Scorer
from featuregap_rag.score import METADATA_KEY, Writer
from featuregap_rag.text.passages import passages_of

from .scores import AnswerScorer, as_nodes


class FeatureGapResult(EvaluationResult):
    metadata: dict[str, Any]


class FeatureGapEvaluator(BaseEvaluator):
    """`score` is the probability that the answer is right. One that was not scored is invalid, and does not pass."""

    def __init__(self, scorer: Scorer, *, writer: Writer = "other") -> None:
        self._score = AnswerScorer(scorer, None, None, None, writer)

    async def aevaluate(
        self,
        query: str | None = None,
        response: str | None = None,
        contexts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> EvaluationResult:
        score = await asyncio.to_thread(self._score, query or "", as_nodes(contexts or []), response)
        is_scored = score.uncertainty is not None
        return FeatureGapResult(
            query=query,
            response=response,
            contexts=contexts,
            passing=score.accepted,
            score=None if score.uncertainty is None else 1 - score.uncertainty,
            feedback=f"uncertainty {score.uncertainty:.2f}" if is_scored else f"{score.status}: {score.detail}",
            invalid_result=not is_scored,
            invalid_reason=None if is_scored else score.detail,
            metadata={METADATA_KEY: score.as_metadata(response)},
        )

    # The inherited forms leave out the nodes' metadata, which the model that answered did see.
    def evaluate_response(self, query: str | None = None, response: Any = None, **kwargs: Any) -> EvaluationResult:
        return self.evaluate(query, *_answer_and_passages(response))

    async def aevaluate_response(
        self, query: str | None = None, response: Any = None, **kwargs: Any
    ) -> EvaluationResult:
        return await self.aevaluate(query, *_answer_and_passages(response))

    def _get_prompts(self) -> dict[str, Any]:
        return {}

    def _update_prompts(self, prompts_dict: dict[str, Any]) -> None:
        """The prompt belongs to the probe."""


def _answer_and_passages(response: Any) -> tuple[str | None, list[str]]:
    return (None, []) if response is None else (response.response, passages_of(response.source_nodes))
