"""Judges retrieved nodes by a draft answer, before the engine writes its own."""

import asyncio
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle
from pydantic import Field, PrivateAttr

from featuregap_rag import FeatureGapError, Outcome, Policy, Score, Scorer, telemetry
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import Context

from ..draft import Draft, Setup
from .engine_turn import tagged_evidence
from .llm import offer
from .scores import as_nodes


class FeatureGapPostprocessor(BaseNodePostprocessor):
    """Puts a draft's score on copies of the nodes. With a `policy` it retrieves again, or withholds the nodes.

    A postprocessor never sees the final answer. To score that, use `FeatureGapQueryEngine`.
    """

    scorer: Scorer = Field(exclude=True)
    policy: Policy | None = None
    retrieve: Retrieve | None = Field(default=None, exclude=True)
    on_score: Callable[[Score], Any] | None = Field(default=None, exclude=True)
    log: str | os.PathLike[str] | None = None
    _setup: Setup = PrivateAttr()

    def model_post_init(self, _context: Any) -> None:
        if self.retrieve and not self.policy:
            raise FeatureGapError("`retrieve` is used only under a `policy`; pass one")
        if self.policy and self.policy.on_rejected == "trim":
            raise FeatureGapError(
                "a postprocessor sees no final answer to trim; give that policy to FeatureGapQueryEngine"
            )
        self._setup = Setup(self.scorer, self.policy, self.on_score, self.log, "self")

    @classmethod
    def class_name(cls) -> str:
        return "FeatureGapPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        question = query_bundle.query_str if query_bundle else ""
        drafts = []

        def write(question: str, context: Context) -> Score:
            draft = self._draft(question, context)
            drafts.append(draft)
            with telemetry.silenced():
                score = self.scorer.answer(question, draft.evidence.passages)
            draft.result = score.model_copy(update={"draft": True})
            draft.tell(draft.result, len(drafts) - 1)
            return draft.result

        return self._kept(self._setup.policy.run(write, question, nodes, self.retrieve), drafts)

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        question = query_bundle.query_str if query_bundle else ""
        drafts = []

        async def write(question: str, context: Context) -> Score:
            draft = self._draft(question, context)
            drafts.append(draft)
            with telemetry.silenced():
                score = await self.scorer.aanswer(question, draft.evidence.passages)
            draft.result = score.model_copy(update={"draft": True})
            await asyncio.to_thread(draft.tell, draft.result, len(drafts) - 1)
            return draft.result

        return self._kept(await self._setup.policy.arun(write, question, nodes, self.retrieve), drafts)

    def _draft(self, question: str, context: Context) -> Draft:
        return Draft(self._setup, replace(tagged_evidence(question), passages=as_nodes(context)))

    def _kept(self, outcome: Outcome, drafts: list[Draft]) -> list[NodeWithScore]:
        if self.policy and outcome.action == "abstain":
            return []
        draft = drafts[outcome.chosen]
        offer(self.scorer, draft.evidence, draft.result)
        return _annotated(draft.evidence.passages, outcome.as_metadata() if self.policy else draft.result.as_metadata())


def _annotated(nodes: Sequence[NodeWithScore], metadata: dict[str, Any]) -> list[NodeWithScore]:
    copies = [node.model_copy(deep=True) for node in nodes]  # a shallow copy shares its metadata with the store
    for copy in copies:
        copy.node.metadata[METADATA_KEY] = metadata
        copy.node.excluded_llm_metadata_keys.append(METADATA_KEY)
        copy.node.excluded_embed_metadata_keys.append(METADATA_KEY)
    return copies
