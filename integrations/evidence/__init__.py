"""The one rule for what an answer is scored against, which every adapter and the proxy share."""

from .messages import Message, ToolCall, read_message
from .passages import Document, Passage
from .rule import Evidence, EvidenceRule

__all__ = ["Document", "Evidence", "EvidenceRule", "Message", "Passage", "ToolCall", "read_message"]
