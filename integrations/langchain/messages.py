"""LangChain's messages as a chat template takes them, and as the rule for evidence does."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from featuregap_rag import FeatureGapError
from featuregap_rag.text.passages import PASSAGE_SEPARATOR
from featuregap_rag.text.prompts.history import history_of, text_of

from .. import evidence
from ..evidence import blocks

_ROLES = {HumanMessage: "user", AIMessage: "assistant", SystemMessage: "system", ToolMessage: "tool"}


def role_of(message: BaseMessage) -> str:
    for kind, role in _ROLES.items():
        if isinstance(message, kind):
            return role
    return getattr(message, "role", message.type)


def to_chat(message: BaseMessage) -> dict[str, Any]:
    if any(block["type"] in blocks.MEDIA for block in message.content_blocks):
        raise FeatureGapError("ChatFeatureGap takes text only")
    chat: dict[str, Any] = {"role": role_of(message), "content": text_in(message)}
    if isinstance(message, ToolMessage):
        chat["tool_call_id"] = message.tool_call_id
    if isinstance(message, AIMessage) and message.tool_calls:
        chat["tool_calls"] = [
            {"type": "function", "id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
            for call in message.tool_calls
        ]
    return chat


def read_message(message: BaseMessage) -> evidence.Message:
    """Return the message for the rule, with any documents and any results of the provider's own tools."""
    if is_injected(message):
        return evidence.Message("summary")
    if not isinstance(message, AIMessage):
        return evidence.read_message(role_of(message), message.content)
    calls = [evidence.ToolCall(call["id"], call["name"], call["args"]) for call in message.tool_calls]
    content = [*blocks.blocks_of(message.content), *message.additional_kwargs.get("tool_outputs", ())]
    read = evidence.read_message("assistant", content, calls=calls)
    return replace(read, passages=[*read.passages, *blocks.cited_passages(message.additional_kwargs.get("context"))])


def text_in(message: BaseMessage) -> str:
    """Return all that a model reads in it. `.text` leaves out search results, documents and JSON."""
    if isinstance(message, AIMessage) or isinstance(message.content, str):
        return str(message.text)
    texts = map(blocks.shown_text, blocks.blocks_of(message.content))
    return PASSAGE_SEPARATOR.join(filter(str.strip, texts))


def answer_of(reply: BaseMessage) -> str:
    """Return a reply's text without its commentary, unless that is all it has."""
    texts = [block for block in blocks.blocks_of(reply.content) if blocks.is_text(block)]
    answer = "".join(text_of(block) for block in texts if not blocks.is_commentary(block))
    return answer if answer.strip() else str(reply.text)


def new_tool_call(name: str, arguments: dict[str, Any]) -> ToolCall:
    return ToolCall(name=name, args=arguments, id=uuid.uuid4().hex[:9], type="tool_call")  # Mistral wants nine


def is_injected(message: BaseMessage) -> bool:
    """Tell whether middleware wrote this user's message, as it does a model's summary."""
    return "lc_source" in message.additional_kwargs


def last_question(messages: Sequence[BaseMessage]) -> tuple[int, str]:
    """Return the place and text of the user's latest message; -1 if there is none."""
    for index in reversed(range(len(messages))):
        message = messages[index]
        if isinstance(message, HumanMessage) and not is_injected(message):
            return index, str(message.text)
    return -1, ""


def history_in(messages: Any) -> list[dict[str, str]]:
    """Return the turns, or none for what is no list of messages, such as a history that the app has joined."""
    try:
        return history_of(turn for turn in messages if not (isinstance(turn, BaseMessage) and is_injected(turn)))
    except (FeatureGapError, TypeError):
        return []
