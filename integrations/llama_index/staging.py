"""A workflow's context for one draft, which holds back what the draft would store or stream."""

import asyncio
import copy
import sys
from typing import Any

from llama_index.core.agent.workflow import AgentInput, AgentStream
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer


def scratch_memory(messages: list[ChatMessage]) -> ChatMemoryBuffer:
    """Return a memory to throw away, which has no limit and loads no tokenizer."""
    return ChatMemoryBuffer.from_defaults(messages, token_limit=sys.maxsize, tokenizer_fn=str.split)


class StagedStore:
    """With `is_blank`, an agent finds none of its lists, such as its scratchpad, and so starts its turn anew."""

    def __init__(self, store: Any, is_blank: bool) -> None:
        self._store = store
        self._is_blank = is_blank
        self._changes: dict[str, Any] = {}

    async def get(self, key: str, default: Any = None) -> Any:
        if key in self._changes:
            return self._changes[key]
        value = await self._store.get(key, default=default)
        if not isinstance(value, list):
            return value
        return [] if self._is_blank else copy.copy(value)  # agents append to what they get

    async def set(self, key: str, value: Any) -> None:
        self._changes[key] = value

    async def commit(self) -> None:
        for key, value in self._changes.items():
            await self._store.set(key, value)


class StagedContext:
    """LlamaIndex's `AgentContext`. `deltas` gives the draft's pieces as they come, and None at its end."""

    def __init__(self, context: Any, is_blank: bool = False) -> None:
        self._context = context
        self.store = StagedStore(context.store, is_blank)
        self.held: list[Any] = []
        self.deltas: asyncio.Queue[str | None] = asyncio.Queue()

    @property
    def is_running(self) -> bool:
        return self._context.is_running

    def write_event_to_stream(self, event: Any) -> None:
        if isinstance(event, AgentInput):
            self._context.write_event_to_stream(event)
            return
        self.held.append(event)
        if isinstance(event, AgentStream):
            self.deltas.put_nowait(event.delta)
