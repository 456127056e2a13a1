"""Judges retrieved nodes by a draft answer, before the engine writes its own."""

import os
from collections.abc import Callable
from typing import Any

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import NodeWithScore, QueryBundle
from pydantic import Field, PrivateAttr

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.log import Observers
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import Context, join_passages

from .recent import prompt_key, remember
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
    _observers: Observers = PrivateAttr()

    def model_post_init(self, _context: Any) -> None:
        if self.retrieve and not self.policy:
            raise FeatureGapError("`retrieve` is used only under a `policy`; pass one")
        self._observers = Observers(self.on_score, self.log)

    @classmethod
    def class_name(cls) -> str:
        return "FeatureGapPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        question = query_bundle.query_str if query_bundle else ""
        tried = []

        def draft(question: str, context: Context) -> Score:
            tried.append(as_nodes(context))
            score = self.scorer.answer(question, tried[-1]).model_copy(update={"draft": True})
            remember(self.scorer, prompt_key(question, join_passages(tried[-1])), score)
            self._observers.tell(
                question, tried[-1], score.with_threshold(self.policy.threshold if self.policy else None), "self"
            )
            return score

        if self.policy is None:
            return _annotated(nodes, draft(question, nodes).as_metadata())
        outcome = self.policy.run(draft, question, nodes, self.retrieve)
        return [] if outcome.action == "abstain" else _annotated(tried[-1], outcome.as_metadata())


def _annotated(nodes: list[NodeWithScore], metadata: dict[str, Any]) -> list[NodeWithScore]:
    copies = [each.model_copy(deep=True) for each in nodes]  # a shallow copy shares its metadata with the store
    for copy in copies:
        copy.node.metadata[METADATA_KEY] = metadata
        copy.node.excluded_llm_metadata_keys.append(METADATA_KEY)
        copy.node.excluded_embed_metadata_keys.append(METADATA_KEY)
    return copies
