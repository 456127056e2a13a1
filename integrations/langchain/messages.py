"""LangChain's messages as a chat template takes them, and what an agent's messages say about its evidence."""

import json
import re
import uuid
from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from featuregap_rag import FeatureGapError
from featuregap_rag.text.passages import PASSAGE_SEPARATOR

_ROLES = {HumanMessage: "user", AIMessage: "assistant", SystemMessage: "system", ToolMessage: "tool"}
_MEDIA = {"image", "audio", "video", "file"}
_CALL_MARKUP = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|```(?:json)?|^[\s\[\],;]*$")


def to_chat(message: BaseMessage) -> dict[str, Any]:
    if any(block["type"] in _MEDIA for block in message.content_blocks):
        raise FeatureGapError("ChatFeatureGap takes text only")
    role = next((role for kind, role in _ROLES.items() if isinstance(message, kind)), getattr(message, "role", "user"))
    chat: dict[str, Any] = {"role": role, "content": str(message.text)}
    if isinstance(message, ToolMessage):
        chat["tool_call_id"] = message.tool_call_id
    if isinstance(message, AIMessage) and message.tool_calls:
        chat["tool_calls"] = [
            {"type": "function", "id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
            for call in message.tool_calls
        ]
    return chat


def split_tool_calls(text: str, names: Collection[str]) -> tuple[str, list[ToolCall]]:
    """Llama, Mistral and Qwen wrap a call differently, but each writes a JSON object with the tool's name."""
    calls, rest, position = [], "", 0
    while (start := text.find("{", position)) >= 0:
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            value, end = {}, start + 1
        arguments = value.get("arguments", value.get("parameters"))
        is_call = str(value.get("name")) in names and isinstance(arguments, dict)
        if is_call:
            calls.append(new_tool_call(value["name"], arguments))
        rest, position = rest + text[position : start if is_call else end], end
    return (_CALL_MARKUP.sub("", rest + text[position:]).strip(), calls) if calls else (text, [])


def new_tool_call(name: str, arguments: dict[str, Any]) -> ToolCall:
    return ToolCall(name=name, args=arguments, id=uuid.uuid4().hex[:9], type="tool_call")  # Mistral wants nine


def last_question(messages: Sequence[BaseMessage]) -> tuple[int, str]:
    """The place and text of the user's latest message."""
    asked = [(index, str(each.text)) for index, each in enumerate(messages) if isinstance(each, HumanMessage)]
    return asked[-1] if asked else (-1, "")


def tool_results(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """What tools returned since the user last spoke."""
    turn = messages[last_question(messages)[0] + 1 :]
    return [message for message in turn if isinstance(message, ToolMessage) and message.status != "error"]


def tool_passages(messages: Sequence[BaseMessage]) -> list[str]:
    passages = []
    for result in tool_results(messages):
        artifact = result.artifact if isinstance(result.artifact, list) else []
        shown = [
            each.page_content for each in artifact if isinstance(each, Document) and each.page_content in result.text
        ]
        passages += shown if shown and len(shown) == len(artifact) else result.text.split(PASSAGE_SEPARATOR)
    return list(dict.fromkeys(passages))
