"""Reading a score from a result, and scoring an engine's answer against its source nodes."""

import os
from collections.abc import Callable
from typing import Any

from llama_index.core.schema import BaseNode, NodeWithScore, TextNode

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.backends.protocol import NO_PROBE
from featuregap_rag.log import Observers
from featuregap_rag.score import METADATA_KEY, Writer
from featuregap_rag.text.passages import Context, join_passages, passages_of

from ..generation import explain_reread
from .recent import prompt_key, recall

EMPTY_RESPONSE = "Empty Response"  # what LlamaIndex answers when it has no nodes, or has swallowed an error


def get_score(result: Any) -> Score:
    """The score on a response, an LLM's reply, an evaluation, or the nodes that the postprocessor returned."""
    for holder in ("__dict__", "metadata", "additional_kwargs"):
        if stored := (getattr(result, holder, None) or {}).get(METADATA_KEY):
            return Score.model_validate(stored)
    nodes = result if isinstance(result, list) else getattr(result, "source_nodes", None)
    if nodes == []:
        return NO_PROBE.unscored("no_context", "no nodes were retrieved, or a policy withheld them", "same_pass")
    is_pending = METADATA_KEY in getattr(result, "__dict__", {})  # a draft's score must not stand in for the answer's
    if nodes and not is_pending:
        return get_score(nodes[0])
    raise FeatureGapError("this result carries no score: it passed through no adapter, or its stream is not yet read")


def as_nodes(context: Context) -> list[NodeWithScore]:
    if isinstance(context, list) and all(isinstance(each, NodeWithScore | BaseNode) for each in context):
        return [each if isinstance(each, NodeWithScore) else NodeWithScore(node=each) for each in context]
    return [NodeWithScore(node=TextNode(text=text)) for text in passages_of(context)]


class AnswerScorer:
    """Scores a final answer, without a pass where `FeatureGapLLM` has read it already, and tells the observers."""

    def __init__(
        self,
        scorer: Scorer,
        policy: Policy | None,
        on_score: Callable[[Score], Any] | None,
        log: str | os.PathLike[str] | None,
        writer: Writer,
    ) -> None:
        self._scorer, self._writer = scorer, writer
        self._threshold = policy.threshold if policy else None
        self._observers = Observers(on_score, log)

    def __call__(self, question: str, nodes: list[NodeWithScore], text: str | None) -> Score:
        answer = "" if text is None or text == EMPTY_RESPONSE else text
        key = prompt_key(question, join_passages(nodes))
        own = [each for each in recall(self._scorer) if each.score.answer == answer.strip() and not each.score.draft]
        writer: Writer = "self" if own else self._writer
        score = next((each.score for each in own if each.prompt == key), None)
        if score is None:
            score = self._scorer.score(question, nodes, answer, writer=writer)
            score = explain_reread(score, own[0].score) if own else score
        self._observers.tell(question, nodes, score.with_threshold(self._threshold), writer)
        return score
