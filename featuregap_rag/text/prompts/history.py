"""The earlier messages of a conversation."""

from collections.abc import Iterable, Mapping
from itertools import dropwhile, groupby
from typing import Any

from ...errors import FeatureGapError

#: Dictionaries with a role and content, (role, text) pairs, or LangChain's or LlamaIndex's messages.
History = Iterable[Any]

_ROLES = dict.fromkeys(("user", "human"), "user") | dict.fromkeys(("assistant", "ai", "model", "chatbot"), "assistant")
_UNSPOKEN = ("system", "developer", "tool", "function", "function_call", "function_call_output", "reasoning")
_UNSPOKEN_PARTS = ("tool_result", "thinking", "reasoning")


def history_of(history: History | None) -> list[dict[str, str]]:
    """Return what was said, in turns that alternate from the user's, as chat templates demand."""
    if history is None:
        return []
    if isinstance(history, str | bytes | Mapping) or not isinstance(history, Iterable):
        raise FeatureGapError(f"a history must be a list of messages, not {type(history).__name__}")
    turns = (turn for message in history for turn in _turns_of(message))
    from_first_question = dropwhile(lambda turn: turn[0] != "user", turns)
    runs = groupby(from_first_question, lambda turn: turn[0])
    return [{"role": role, "content": "\n\n".join(text for _, text in run)} for role, run in runs]


def text_of(content: Any) -> str:
    """Return the text of a message's content, which may be a list of parts."""
    if isinstance(content, Mapping):
        return text_of(content.get("text") or content.get("content"))
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(text_of, content)))
    return "" if content is None else str(content)


def _turns_of(message: Any) -> list[tuple[str, str]]:
    """Return the role and text of each turn in a message: one, none, or two for a question with its answer."""
    if isinstance(message, list | tuple) and len(message) == 2:
        if str(message[0]).casefold() not in (*_ROLES, *_UNSPOKEN):  # older chains keep (question, answer)
            return _turns_of(("user", message[0])) + _turns_of(("assistant", message[1]))
        message = {"role": message[0], "content": message[1]}
    if isinstance(message, Mapping):
        message = message.get("kwargs") or {**message, **(message.get("data") or {})}  # LangChain's two dumps
        role = message.get("role") or message.get("type")
        content = message.get("content") or message.get("blocks") or message.get("parts")
    else:
        role = getattr(message, "role", getattr(message, "type", None))
        content = getattr(message, "content", None)
    role = str(getattr(role, "value", role)).casefold().removesuffix("messagechunk")
    if role not in (*_ROLES, *_UNSPOKEN):
        raise FeatureGapError("each message of a history needs a role, such as user or assistant, and content")
    if isinstance(content, list):
        content = [part for part in content if not (isinstance(part, Mapping) and _is_unspoken(part))]
    if role in _UNSPOKEN:
        return []
    text = text_of(content).strip()
    return [(_ROLES[role], text)] if text else []


def _is_unspoken(part: Mapping[str, Any]) -> bool:
    return (part.get("type") or part.get("block_type")) in _UNSPOKEN_PARTS
