"""Reading a score and its sources from a result."""

import uuid
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from llama_index.core.agent.workflow import AgentOutput
from llama_index.core.schema import BaseNode, NodeWithScore, TextNode

from featuregap_rag import FeatureGapError, Score
from featuregap_rag.backends.protocol import NO_PROBE
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import Context, items_of, passages_of

from ..evidence import Document
from ..recent import Recent
from ..sources import SOURCES_KEY, Sourced, sourced, stored_score, stored_sources
from ..turn import Verdict

STRUCTURED_KEY = "featuregap_scored_structure"

_PENDING_KEY = "pending"
_pending: Recent[Future[Score]] = Recent(4096)


def get_score(result: Any) -> Score:
    """Return the score on a response, an agent's output, an LLM's reply, an evaluation, or the postprocessor's nodes.

    It waits for a score that is being made in the background.
    """
    result = _scored_part(result)
    nodes = _nodes(result)
    if stored := _stored(result):
        return stored_score(stored).with_passages(passages_of(nodes)) if nodes else stored_score(stored)
    if nodes == []:
        return NO_PROBE.unscored("no_context", "no nodes were retrieved, or a policy withheld them", "same_pass")
    is_unread = METADATA_KEY in getattr(result, "__dict__", {})  # a draft's score must not stand in for the answer's
    if nodes and not is_unread:
        return get_score(nodes[0]).with_passages(passages_of(nodes))
    raise FeatureGapError("this result carries no score: it passed through no adapter, or its stream is not yet read")


def get_sources(result: Any) -> list[Sourced[NodeWithScore]]:
    """Return each claim of the answer that `get_score` reads, with the nodes that it rests on and cites.

    Those of an agent's output or an LLM's reply hold only their id, their title and the quote.
    """
    result = _scored_part(result)
    stored = _stored(result) or {}
    if SOURCES_KEY in stored:
        return stored_sources(stored, _as_node)
    nodes = items_of(_nodes(result))
    passages = {index: (node, node.get_content(), passages_of([node])[0]) for index, node in enumerate(nodes)}
    return sourced(get_score(result), passages)


def metadata_of(verdict: Verdict) -> dict[str, Any]:
    """Return what to attach to a response. It stays plain JSON, so a score in the background is found by a name."""
    if verdict.pending is None:
        return verdict.metadata()
    name = uuid.uuid4().hex
    _pending.put(name, verdict.pending)
    return verdict.metadata() | {_PENDING_KEY: name}


def _scored_part(result: Any) -> Any:
    """Return what carries the score. An unguarded agent may have ended with a guarded engine's response."""
    if isinstance(result, AgentOutput) and METADATA_KEY not in result and hasattr(result.raw, METADATA_KEY):
        return result.raw
    return result


def _stored(result: Any) -> Mapping[str, Any] | None:
    if isinstance(result, AgentOutput):
        if METADATA_KEY in result and result.structured_response and STRUCTURED_KEY not in result:
            why = "the workflow's structured answer was made after the guard; guard the workflow, and not its agents"
            return NO_PROBE.unscored("no_context", why, "reread").as_metadata()
        return result.get(METADATA_KEY)
    holders = (getattr(result, name, None) or {} for name in ("__dict__", "metadata", "additional_kwargs"))
    stored = next(filter(None, (holder.get(METADATA_KEY) for holder in holders)), None)
    pending = _pending.get(stored.get(_PENDING_KEY)) if stored else None
    if pending:
        return pending.result().as_metadata(pending.result().answer)
    return stored


def _nodes(result: Any) -> list[NodeWithScore] | None:
    return result if isinstance(result, list) else getattr(result, "source_nodes", None)


def _as_node(document: Document) -> NodeWithScore:
    node = TextNode(text=document.page_content, metadata=document.metadata)
    node.id_ = document.id or node.id_
    return NodeWithScore(node=node)


def as_nodes(context: Context) -> list[NodeWithScore]:
    if isinstance(context, list) and all(isinstance(item, NodeWithScore | BaseNode) for item in context):
        return [item if isinstance(item, NodeWithScore) else NodeWithScore(node=item) for item in context]
    return [NodeWithScore(node=TextNode(text=text)) for text in passages_of(context)]
