"""The documents in a tool's result, and a conversation as the rule for evidence takes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, ToolMessage

from ..evidence import Message, Passage
from ..evidence.own_words import parsed, texts_in
from ..evidence.passages import result_passages, squash
from .messages import read_message, text_in
from .passages import Shown

EVIDENCE_KEY = "featuregap_evidence"

_SHORTEST_ASIDE = 40  # letters beside a result's documents that are more than their labels

#: Gives the evidence of a result whose tool was seen to run a retriever or a model, and None for any other.
Traced = Callable[[ToolMessage], Sequence[Passage] | None]


def conversation(messages: Sequence[BaseMessage], traced: Traced | None = None, is_typed: bool = True) -> list[Message]:
    result = []
    for message in messages:
        if not isinstance(message, ToolMessage):
            result.append(replace(read_message(message), is_typed=is_typed))
            continue
        passages = traced(message) if traced else None
        if EVIDENCE_KEY in message.response_metadata:
            passages = [Passage.load(stored) for stored in message.response_metadata[EVIDENCE_KEY]]
        if passages is None or not _is_shown(message):
            passages = passages_in(message)
        result.append(Message("tool", passages=passages, call_id=message.tool_call_id, tool=message.name))
    return result


def passages_in(result: ToolMessage, retrieved: Iterable[Document] = ()) -> list[Passage]:
    """Return the documents that stand in a result, and its other parts."""
    if not _is_shown(result):
        return []
    artifacts = result.artifact if isinstance(result.artifact, list) else [result.artifact]
    documents = [artifact for artifact in artifacts if isinstance(artifact, Document)] or retrieved
    passages = Shown(text_in(result)).passages(documents)
    shown = [squash(passage.page_content) for passage in passages]
    message = read_message(result)
    for part in [*message.passages, *result_passages(message.text)]:
        letters = squash(part.page_content)
        overlaps = any(letters in text or text in letters for text in shown)
        if not overlaps and len(letters) >= (_SHORTEST_ASIDE if shown else 1):
            passages.append(part)
    return passages


def _is_shown(result: ToolMessage) -> bool:
    return result.status != "error" and not result.response_metadata.get("context_editing", {}).get("cleared")


def said_in(reply: BaseMessage) -> list[str]:
    """Return a model's reply in the parts in which a tool or a prompt may pass it on."""
    arguments = [call["args"] for call in getattr(reply, "tool_calls", ())]
    return list(dict.fromkeys(texts_in([str(reply.text), parsed(str(reply.text)), *arguments])))


def results_in(output: Any) -> list[ToolMessage]:
    """Return the messages in a tool's output, which is one message or a command that adds some."""
    update = getattr(output, "update", None)
    messages = update.get("messages", []) if isinstance(update, Mapping) else [output]
    if not isinstance(messages, list):
        messages = [messages]
    return [message for message in messages if isinstance(message, ToolMessage)]
