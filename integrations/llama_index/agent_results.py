"""An agent's messages and its tools' results, as the rule for evidence takes them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from llama_index.core.agent.workflow import ToolCallResult
from llama_index.core.base.llms.types import CitableBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import QueryEngineTool
from pydantic_core import to_jsonable_python

from ..evidence import Message, Passage, ToolCall, react, read_message
from ..recent import Recent

_STORE_KEY = "featuregap_results"
_MOST_STORED = 64
_MOST_REMEMBERED = 4096


class ToolResults:
    """A memory keeps only a result's text, so what stood behind it is kept in the context, and by its call's id."""

    def __init__(self) -> None:
        self._by_call: Recent[list[Passage]] = Recent(_MOST_REMEMBERED)

    async def add(self, store: Any, result: ToolCallResult, passages: list[Passage] | None) -> None:
        """Note a tool's result. `passages` is None where the result's own text is the evidence."""
        output = result.tool_output
        if output.is_error:
            passages = []
        text = text_in(output.blocks)
        if passages is not None:
            self._by_call.put((result.tool_id, text), passages)
        record = {
            "id": result.tool_id,
            "tool": result.tool_name,
            "arguments": to_jsonable_python(result.tool_kwargs, fallback=str),
            "text": text,
            "passages": None if passages is None else [passage.dump() for passage in passages],
            "is_open": True,  # its turn has no answer yet
        }
        await store.set(_STORE_KEY, [*await store.get(_STORE_KEY, default=[]), record])

    async def close_turn(self, store: Any) -> None:
        records = await store.get(_STORE_KEY, default=[])
        traced = [record | {"is_open": False} for record in records if record["passages"] is not None]
        await store.set(_STORE_KEY, traced[-_MOST_STORED:])

    async def conversation(self, store: Any, chat: Sequence[ChatMessage], tools: Sequence[Any]) -> list[Message]:
        """Return the messages, and after them this turn's calls and results, which are not yet in the memory."""
        records = await store.get(_STORE_KEY, default=[])
        stored = {record["text"].strip(): record["passages"] for record in records}
        engines = {tool.metadata.name for tool in tools if isinstance(tool, QueryEngineTool)}
        messages = react.unfolded(map(_read, chat))
        for record in records:
            if record["is_open"]:
                messages.append(
                    Message("assistant", calls=[ToolCall(record["id"], record["tool"], record["arguments"])])
                )
                messages.append(Message("tool", record["text"], call_id=record["id"], tool=record["tool"]))
        tool_of_call = {call.id: call.name for message in messages for call in message.calls}
        for index, message in enumerate(messages):
            if message.role != "tool":
                continue
            passages = self._by_call.get((message.call_id, message.text))
            if passages is None and stored.get(message.text.strip()) is not None:
                passages = [Passage.load(dumped) for dumped in stored[message.text.strip()]]
            if passages is None and (message.tool or tool_of_call.get(message.call_id)) in engines:
                passages = []  # a model's answer, whose nodes are no longer known
            if passages is not None:
                messages[index] = replace(message, text="", passages=passages)
        return messages


def text_in(blocks: Sequence[Any]) -> str:
    texts = []
    for block in blocks:
        if isinstance(block, CitableBlock):
            texts.append(f"title: {block.title}\n{text_in(block.content)}\n")
        elif block.block_type == "text":
            texts.append(block.text)
    return "\n".join(texts)


def _read(message: ChatMessage) -> Message:
    blocks = [block for block in message.blocks if isinstance(block, ToolCallBlock)]
    calls = [ToolCall(block.tool_call_id, block.tool_name, block.tool_kwargs) for block in blocks]
    call_id = message.additional_kwargs.get("tool_call_id")
    documents = [
        {"type": "document", "title": block.title, "source": block.source, "text": text_in(block.content)}
        for block in message.blocks
        if isinstance(block, CitableBlock) and message.role == "user"
    ]
    text = (message.content or "") if documents else text_in(message.blocks)
    return read_message(message.role.value, [text, *documents], calls=calls, call_id=call_id)
