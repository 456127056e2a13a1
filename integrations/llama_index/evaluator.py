"""The score as a LlamaIndex evaluation."""

import asyncio
from collections.abc import Sequence
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response.schema import AsyncStreamingResponse, Response, StreamingResponse
from llama_index.core.chat_engine.types import StreamingAgentChatResponse
from llama_index.core.evaluation import BaseEvaluator, EvaluationResult
from llama_index.core.schema import NodeWithScore
from pydantic import Field

from featuregap_rag import Scorer
from featuregap_rag.score import METADATA_KEY, Writer
from featuregap_rag.text.answers.structured import answer_text
from featuregap_rag.text.passages import passages_of

from ..draft import Draft, Setup
from ..evidence import Evidence
from .engine_turn import answer_of
from .provenance import Provenance
from .scores import as_nodes


class FeatureGapResult(EvaluationResult):
    metadata: dict[str, Any]
    source_nodes: list[NodeWithScore] = Field(default=[], exclude=True, repr=False)


class FeatureGapEvaluator(BaseEvaluator):
    """An evaluator whose `score` is the probability that the answer is *right*.

    An answer that was not scored is invalid, and does not pass. It always rereads: pass `writer="self"` for the
    answers of `FeatureGapLLM`.
    """

    def __init__(self, scorer: Scorer, *, writer: Writer = "other", field: str | None = None) -> None:
        self._setup = Setup(scorer, writer=writer, field=field)

    async def aevaluate(
        self,
        query: str | None = None,
        response: str | None = None,
        contexts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> EvaluationResult:
        return await self._evaluate(query, answer_of(Response(response)), as_nodes(contexts or []))

    # The inherited forms leave out the nodes' metadata, which the model that answered did see.
    def evaluate_response(self, query: str | None = None, response: Any = None, **kwargs: Any) -> EvaluationResult:
        return asyncio_run(self.aevaluate_response(query, response))

    async def aevaluate_response(
        self, query: str | None = None, response: Any = None, **kwargs: Any
    ) -> EvaluationResult:
        if response is None:
            return await self.aevaluate(query)
        await _read(response)
        provenance = Provenance()
        for _, step in (getattr(response, "metadata", None) or {}).get("sub_qa", ()):  # a multi-step engine's
            provenance.note_answer(step)
        return await self._evaluate(query, answer_of(response), provenance.retrieved(response.source_nodes))

    async def _evaluate(self, query: str | None, answer: Any, nodes: list[NodeWithScore]) -> EvaluationResult:
        draft = Draft(self._setup, Evidence(query or "", nodes))
        draft.answer = answer
        score = await draft.ascore()
        draft.tell(score)
        is_scored = score.uncertainty is not None
        return FeatureGapResult(
            query=query,
            response=answer_text(answer),
            contexts=passages_of(nodes),
            passing=score.accepted,
            score=None if score.uncertainty is None else 1 - score.uncertainty,
            feedback=f"uncertainty {score.uncertainty:.2f}" if is_scored else f"{score.status}: {score.detail}",
            invalid_result=not is_scored,
            invalid_reason=None if is_scored else score.detail,
            metadata={METADATA_KEY: score.as_metadata(score.answer)},
            source_nodes=nodes,
        )

    def _get_prompts(self) -> dict[str, Any]:
        return {}

    def _update_prompts(self, prompts_dict: dict[str, Any]) -> None:
        """Do nothing, since the prompt belongs to the probe."""


async def _read(response: Any) -> None:
    """Read a stream to its end, after which it keeps its text."""
    if isinstance(response, AsyncStreamingResponse):
        await response.get_response()
    elif isinstance(response, StreamingResponse):
        await asyncio.to_thread(response.get_response)
    elif isinstance(response, StreamingAgentChatResponse) and not response.response:
        if response.achat_stream:
            _ = [piece async for piece in response.async_response_gen()]
        else:
            await asyncio.to_thread(list, response.response_gen)
