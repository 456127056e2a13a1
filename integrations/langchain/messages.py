"""LangChain's messages as a chat template takes them, and who said what in them."""

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from featuregap_rag import FeatureGapError
from featuregap_rag.text.history import history_of, text_of
from featuregap_rag.text.passages import PASSAGE_SEPARATOR

_ROLES = {HumanMessage: "user", AIMessage: "assistant", SystemMessage: "system", ToolMessage: "tool"}
_MEDIA = {"image", "image_url", "audio", "video", "file"}
_LABELS = ("title", "source", "url")


def to_chat(message: BaseMessage) -> dict[str, Any]:
    if any(block["type"] in _MEDIA for block in message.content_blocks):
        raise FeatureGapError("ChatFeatureGap takes text only")
    role = next((role for kind, role in _ROLES.items() if isinstance(message, kind)), getattr(message, "role", "user"))
    chat: dict[str, Any] = {"role": role, "content": text_in(message)}
    if isinstance(message, ToolMessage):
        chat["tool_call_id"] = message.tool_call_id
    if isinstance(message, AIMessage) and message.tool_calls:
        chat["tool_calls"] = [
            {"type": "function", "id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
            for call in message.tool_calls
        ]
    return chat


def text_in(message: BaseMessage) -> str:
    """All that a model reads in it. `.text` leaves out search results, documents and JSON."""
    if isinstance(message, AIMessage) or isinstance(message.content, str):
        return str(message.text)
    return PASSAGE_SEPARATOR.join(shown for shown, _ in blocks_in(message))


def blocks_in(message: BaseMessage) -> list[tuple[str, Document | None]]:
    """Each block's text and, where the block is a search result or a document, that."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return [(shown, document) for shown, document in map(_read_block, blocks) if shown.strip()]


def _read_block(block: str | Mapping[str, Any]) -> tuple[str, Document | None]:
    if isinstance(block, str) or block.get("type") == "text":
        return text_of(block), None
    if block.get("type") in _MEDIA:
        return "", None
    if block.get("type") not in ("search_result", "document", "text-plain"):
        return json.dumps(block.get("json", block), ensure_ascii=False, default=str), None
    source = block["source"] if isinstance(block.get("source"), Mapping) else {}
    text = text_of(block) or text_of(source) or (source.get("data", "") if source.get("type") == "text" else "")
    labels = {name: block[name] for name in _LABELS if isinstance(block.get(name), str)}
    heading = "".join(f"{name}: {value}\n" for name, value in labels.items())
    return (heading + text if text else ""), Document(text, metadata=labels)


def new_tool_call(name: str, arguments: dict[str, Any]) -> ToolCall:
    return ToolCall(name=name, args=arguments, id=uuid.uuid4().hex[:9], type="tool_call")  # Mistral wants nine


def is_injected(message: BaseMessage) -> bool:
    """Middleware puts a model's summary in the user's mouth, and says so."""
    return "lc_source" in message.additional_kwargs


def last_question(messages: Sequence[BaseMessage]) -> tuple[int, str]:
    """The place and text of the user's latest message; -1 if there is none."""
    for index in reversed(range(len(messages))):
        if isinstance(message := messages[index], HumanMessage) and not is_injected(message):
            return index, str(message.text)
    return -1, ""


def history_in(messages: Any) -> list[dict[str, str]]:
    """Empty for what is no list of messages, such as a history that the app has joined into text."""
    try:
        return history_of([each for each in messages if not (isinstance(each, BaseMessage) and is_injected(each))])
    except (FeatureGapError, TypeError):
        return []


def history_before_question(messages: Sequence[BaseMessage]) -> list[dict[str, str]]:
    turns = history_in(messages[: max(last_question(messages)[0], 0)])
    return turns[: len(turns) // 2 * 2]  # a last turn of the user's is a part of this prompt
