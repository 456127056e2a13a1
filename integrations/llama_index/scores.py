"""Reading a score and its sources from a result."""

from collections.abc import Mapping
from typing import Any

from llama_index.core.schema import BaseNode, NodeWithScore, TextNode

from featuregap_rag import FeatureGapError, Score
from featuregap_rag.backends.protocol import NO_PROBE
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import Context, items_of, passages_of

from ..generation import PASSAGES_KEY, stored_score
from ..sources import Sourced, sourced


def get_score(result: Any) -> Score:
    """The score on a response, an LLM's reply, an evaluation, or the nodes that the postprocessor returned."""
    nodes = _nodes(result)
    if stored := _stored(result):
        return stored_score(stored).with_passages(passages_of(nodes)) if nodes else stored_score(stored)
    if nodes == []:
        return NO_PROBE.unscored("no_context", "no nodes were retrieved, or a policy withheld them", "same_pass")
    is_pending = METADATA_KEY in getattr(result, "__dict__", {})  # a draft's score must not stand in for the answer's
    if nodes and not is_pending:
        return get_score(nodes[0]).with_passages(passages_of(nodes))
    raise FeatureGapError("this result carries no score: it passed through no adapter, or its stream is not yet read")


def get_sources(result: Any) -> list[Sourced[NodeWithScore]]:
    """Each claim of the answer that `get_score` reads, with the nodes that it rests on and cites."""
    nodes = dict(enumerate(items_of(_nodes(result))))
    for each in (_stored(result) or {}).get(PASSAGES_KEY, ()):  # an LLM knows only the text of its prompt
        nodes[each["passage"]] = NodeWithScore(node=TextNode(text=each["text"]))
    passages = {index: (each, each.get_content(), *passages_of([each])) for index, each in nodes.items()}
    return sourced(get_score(result), passages)  # type: ignore[arg-type]


def _stored(result: Any) -> Mapping[str, Any] | None:
    holders = (getattr(result, name, None) or {} for name in ("__dict__", "metadata", "additional_kwargs"))
    return next(filter(None, (each.get(METADATA_KEY) for each in holders)), None)


def _nodes(result: Any) -> list[NodeWithScore] | None:
    return result if isinstance(result, list) else getattr(result, "source_nodes", None)


def as_nodes(context: Context) -> list[NodeWithScore]:
    if isinstance(context, list) and all(isinstance(each, NodeWithScore | BaseNode) for each in context):
        return [each if isinstance(each, NodeWithScore) else NodeWithScore(node=each) for each in context]
    return [NodeWithScore(node=TextNode(text=text)) for text in passages_of(context)]
