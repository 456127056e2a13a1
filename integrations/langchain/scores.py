"""Reading a score and its sources from a result, and attaching them to a message."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeVar

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import add_usage

from featuregap_rag import FeatureGapError, Score
from featuregap_rag.backends.protocol import NO_PROBE
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import items_of

from ..evidence import Passage
from ..sources import Sourced, sourced, stored_score, stored_sources, with_sources
from ..turn import Verdict
from .passages import as_document

Message = TypeVar("Message", bound=BaseMessage)


def get_score(result: Any) -> Score:
    """Return the score on a message, on a list of chunks, or on the last reply in an agent's or a graph's state."""
    return stored_score(_stored(result))


def get_sources(result: Any) -> list[Sourced[Document]]:
    """Return each claim of the answer that `get_score` reads. Its documents hold only their id, title and quote."""
    return stored_sources(_stored(result), as_document)


def sources_among(score: Score, passages: Sequence[Passage]) -> list[Sourced[Document]]:
    """Return each claim with the app's own documents."""
    by_index = {}
    for index, passage in enumerate(items_of(passages)):
        document = as_document(passage.document or passage)
        by_index[index] = document, document.page_content, passage.page_content.strip()
    return sourced(score, by_index)


def _stored(result: Any) -> Mapping[str, Any]:
    if not isinstance(result, BaseMessage | Mapping | list):  # `version="v2"` wraps a state, which may be an object
        result = getattr(result, "value", result)
    if isinstance(result, Mapping):
        result = result.get("messages") or result.get("raw") or list(result.values())
    result = getattr(result, "messages", result)
    if isinstance(result, list):
        replies: list[Any] = [message for message in result if _is_reply(message)]
        result = replies[-1] if replies else None
        # Other middleware may end a guarded agent with a text of its own, as at a limit on calls.
        if any(METADATA_KEY in message.response_metadata for message in replies):
            mark = NO_PROBE.unscored("no_context", "this message did not pass through a guard", "reread", result.text)
            return result.response_metadata.get(METADATA_KEY) or mark.as_metadata(mark.answer)
    stored = getattr(result, "response_metadata", {}).get(METADATA_KEY)
    if stored:
        return stored
    raise FeatureGapError(
        "this result carries no score: it must be a message from ChatFeatureGap, guard or FeatureGapMiddleware, "
        "taken before any output parser. A callback's scores are in its `get_score(run_id)`"
    )


def _is_reply(message: Any) -> bool:
    if isinstance(message, AIMessage):
        return bool(message.text or message.response_metadata or message.tool_calls)
    return isinstance(message, BaseMessage) and METADATA_KEY in message.response_metadata


def with_metadata(message: Message, stored: Mapping[str, Any]) -> Message:
    return message.model_copy(update={"response_metadata": message.response_metadata | {METADATA_KEY: stored}})


def verdict_metadata(verdict: Verdict) -> dict[str, Any]:
    return with_sources(verdict.metadata(), verdict.draft.evidence.passages)


def final_message(verdict: Verdict, chosen: AIMessage, replies: Sequence[AIMessage]) -> AIMessage:
    """Return the chosen draft or what replaces it, with the usage of every reply. Nothing else of theirs survives."""
    message = AIMessage(verdict.text, name=chosen.name) if verdict.is_replaced else chosen
    content = message.content
    if verdict.notice and isinstance(content, str):
        content = content + verdict.notice
    elif verdict.notice:
        content = [*content, {"type": "text", "text": verdict.notice}]
    usages = [reply.usage_metadata for reply in replies if reply.usage_metadata]
    update = {"content": content, "usage_metadata": reduce(add_usage, usages) if usages else None}
    return with_metadata(message.model_copy(update=update), verdict_metadata(verdict))
