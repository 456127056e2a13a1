"""Gives released sentences the places that they have among a reply's content blocks."""

from collections import deque
from typing import Any

from langchain_core.messages import BaseMessage

from ..evidence.blocks import is_commentary

Content = str | list[Any]


class ReleasedBlocks:
    """Its chunks add up to the whole reply, with its citations and its signed thinking in their order.

    A block that must wait for the verdict is announced by an empty one, which the last chunk fills.
    """

    def __init__(self) -> None:
        self._waiting: deque[dict[str, Any]] = deque()
        self._announced: set[Any] = set()
        self._commentary: set[Any] = set()
        self._released = 0
        self._is_verbatim = True  # what was released is the start of the text, and no reasoning in it was left out

    def follow(self, chunk: BaseMessage) -> str:
        """Take a chunk of the draft, and return the answer's text in it."""
        piece = ""
        for block in _blocks(chunk.content):
            index = block.get("index")
            is_text = block.get("type") == "text"
            if is_commentary(block) and index is not None:
                self._commentary.add(index)
            if is_text and not (is_commentary(block) or index in self._commentary):
                piece += block.get("text", "")
                self._waiting.append({"type": "text", "text": block.get("text", ""), "index": index})
            elif index is not None and index not in self._announced:
                self._announced.add(index)
                self._waiting.append({"type": block.get("type"), "index": index} | ({"text": ""} if is_text else {}))
        return piece

    def release(self, text: str) -> Content:
        """Return the content for the next released text."""
        self._released += len(text)
        blocks: list[dict[str, Any]] = []
        missing = len(text)
        while missing and self._waiting:
            block = self._waiting.popleft()
            if len(block.get("text", "")) > missing:
                self._waiting.appendleft(block | {"text": block["text"][missing:]})
                block = block | {"text": block["text"][:missing]}
            missing -= len(block.get("text", ""))
            if blocks and blocks[-1]["index"] == block["index"] and "text" in block:
                blocks[-1]["text"] += block["text"]
            else:
                blocks.append(block)
        self._is_verbatim &= "".join(block.get("text", "") for block in blocks) == text
        if not self._is_verbatim or all(block["index"] is None for block in blocks):
            return text
        return [block["text"] if block["index"] is None else block for block in blocks]

    def remainder(self, message: BaseMessage, rest: str) -> Content:
        """Return all of the final message's content that was not released. Of plain text, that is `rest`."""
        if isinstance(message.content, str) or not self._is_verbatim:
            return rest
        blocks = []
        unseen = self._released
        for block in _blocks(message.content):
            if block.get("type") == "text" and not is_commentary(block):
                text = block.get("text", "")
                block = block | {"text": text[unseen:]}
                unseen = max(unseen - len(text), 0)
            blocks.append(block)
        return blocks


def _blocks(content: Content) -> list[dict[str, Any]]:
    blocks = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
