"""A conversation's messages in one form, whichever framework or API they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from featuregap_rag.text.passages import PASSAGE_SEPARATOR
from featuregap_rag.text.prompts.history import text_of

from . import blocks
from .passages import Passage

#: A summary is a model's account of earlier messages, which stands in their place.
Role = Literal["system", "user", "assistant", "tool", "summary"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "tool": "tool",
    "function": "tool",
    "summary": "summary",
}


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    name: str
    arguments: Any


@dataclass(frozen=True)
class Message:
    role: Role
    text: str = ""
    passages: Sequence[Passage] = ()  # beside the text: document blocks, or what a provider's own tools found
    calls: Sequence[ToolCall] = ()
    call_id: str | None = None  # of the call that a tool's result answers
    tool: str | None = None
    is_typed: bool = True  # a user's message may be the user's own words, and not a prompt that the app built


def read_message(role: str, content: Any, **fields: Any) -> Message:
    """Return the message with this content, which is text or any provider's blocks."""
    own_role = _ROLES.get(role, "assistant")
    texts: list[str] = []
    passages: list[Passage] = []
    for block in blocks.blocks_of(content):
        if own_role == "assistant":
            passages += blocks.provider_passages(block)
        if blocks.is_text(block):
            texts.append(text_of(block))
        elif own_role != "assistant" and blocks.is_document(block):
            passages += blocks.document_passages(block)
        elif own_role == "tool":
            texts.append(blocks.shown_text(block))
    separator = PASSAGE_SEPARATOR if own_role == "tool" else "\n"
    return Message(own_role, separator.join(filter(None, texts)), passages, **fields)
