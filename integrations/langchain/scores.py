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

from ..generation import PASSAGES_KEY, stored_score
from ..sources import Sourced, pointed_at, sourced
from ..turn import Verdict
from .passages import Passage

Message = TypeVar("Message", bound=BaseMessage)


def get_score(result: Any) -> Score:
    """The score on a message, on a list of chunks, or on the last reply in an agent's or a graph's state."""
    return stored_score(_stored(result))


def get_sources(result: Any) -> list[Sourced[Document]]:
    """Each claim of the answer that `get_score` reads, with the documents that it rests on and cites."""
    stored = _stored(result)
    passages = {each["passage"]: Passage.load(each) for each in stored.get(PASSAGES_KEY, ())}
    return sources_among(Score.model_validate(stored), passages)


def sources_among(score: Score, passages: Mapping[int, Passage]) -> list[Sourced[Document]]:
    pairs = {at: (each.document or Document(each.page_content), each.page_content) for at, each in passages.items()}
    return sourced(score, {at: (item, item.page_content, shown.strip()) for at, (item, shown) in pairs.items()})


def pointed_passages(score: Score, passages: Sequence[Passage]) -> dict[int, Passage]:
    items = items_of(passages)
    return {index: items[index] for index in pointed_at(score) if index < len(items)}


def _stored(result: Any) -> Mapping[str, Any]:
    if not isinstance(result, BaseMessage | Mapping | list):  # `version="v2"` wraps a state, which may be an object
        result = getattr(result, "value", result)
    if isinstance(result, Mapping):
        result = result.get("messages") or result.get("raw") or list(result.values())
    if isinstance(result := getattr(result, "messages", result), list):
        replies: list[Any] = [each for each in result if _is_reply(each)]
        result = replies[-1] if replies else None
        # Other middleware may end a guarded agent with a text of its own, as at a limit on calls.
        if any(METADATA_KEY in each.response_metadata for each in replies):
            mark = NO_PROBE.unscored("no_context", "this message did not pass through a guard", "reread", result.text)
            return result.response_metadata.get(METADATA_KEY) or mark.as_metadata(mark.answer)
    if stored := getattr(result, "response_metadata", {}).get(METADATA_KEY):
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
    stored = verdict.outcome.as_metadata()
    if not verdict.is_withheld:
        pointed = pointed_passages(verdict.outcome.score, verdict.draft.grounds.passages)
        stored[PASSAGES_KEY] = [{"passage": index, **passage.dump()} for index, passage in pointed.items()]
    return stored


def final_message(verdict: Verdict, chosen: AIMessage, replies: Sequence[AIMessage]) -> AIMessage:
    """The chosen draft or the abstention, with the usage of every reply. Nothing else of a rejected one survives."""
    usages = [reply.usage_metadata for reply in replies if reply.usage_metadata]
    message = AIMessage(verdict.text, name=chosen.name) if verdict.is_withheld else chosen
    content = message.content
    if notice := verdict.notice:
        content = content + notice if isinstance(content, str) else [*content, {"type": "text", "text": notice}]
    update = {"content": content, "usage_metadata": reduce(add_usage, usages) if usages else None}
    return with_metadata(message.model_copy(update=update), verdict_metadata(verdict))
