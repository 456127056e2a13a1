"""Between a hidden draft's tokens and whoever streams the run around it."""

import json
import uuid
from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_async_callback_manager_for_config, get_callback_manager_for_config

from .hiding import is_stream_reader
from .released_blocks import Content, ReleasedBlocks

_SERIALIZED = {"name": "featuregap"}
_FIELDS = ("id", "name", "additional_kwargs", "response_metadata", "usage_metadata")


def last_chunk(message: Any, rest: Content) -> AIMessageChunk:
    """Return a chunk with `rest` and the message's other fields. Merging adds numbers up, so only this has any."""
    calls = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
        for index, call in enumerate(message.tool_calls)
    ]
    fields = {name: getattr(message, name) for name in _FIELDS}
    return AIMessageChunk(content=rest, tool_call_chunks=calls, chunk_position="last", **fields)


class Tap(BaseCallbackHandler):
    """Makes a model stream though it was invoked, as LangChain does for any handler with these two methods."""

    raise_error = True
    run_inline = True

    def __init__(self, on_token: Callable[..., Any] | None = None) -> None:
        if on_token:  # which may be async
            self.on_llm_new_token = on_token  # type: ignore[method-assign]

    def tap_output_iter(self, run_id: uuid.UUID, output: Any) -> Any:
        return output

    tap_output_aiter = tap_output_iter


class Relay:
    """Shows released sentences, as one model call, to LangGraph's `messages` mode and to `astream_events`."""

    def __init__(self, config: RunnableConfig, is_async: bool) -> None:
        for_config = get_async_callback_manager_for_config if is_async else get_callback_manager_for_config
        self._manager: Any = for_config(config)
        self._manager.set_handlers(list(filter(is_stream_reader, self._manager.handlers)))
        self._run: Any = None
        self._blocks = ReleasedBlocks()
        self._id = f"featuregap-{uuid.uuid4()}"

    @property
    def has_readers(self) -> bool:
        return bool(self._manager.handlers)

    def follow(self, chunk: Any) -> str:
        """Take a chunk of the draft, and return the answer's text in it. A structured value's parts have none."""
        if isinstance(chunk, AIMessage):
            return self._blocks.follow(chunk)
        return str(chunk) if isinstance(chunk, str) else ""

    def last_chunk(self, message: AIMessage, rest: str) -> AIMessageChunk:
        return last_chunk(message.model_copy(update={"id": self._id}), self._blocks.remainder(message, rest))

    def send(self, text: str) -> AIMessageChunk:
        """Show released text, and return its chunk."""
        chunk = AIMessageChunk(content=self._blocks.release(text), id=self._id)
        self._run = self._run or self._manager.on_chat_model_start(_SERIALIZED, [[]])[0]
        self._run.on_llm_new_token(text, chunk=ChatGenerationChunk(message=chunk))
        return chunk

    async def asend(self, text: str) -> AIMessageChunk:
        chunk = AIMessageChunk(content=self._blocks.release(text), id=self._id)
        self._run = self._run or (await self._manager.on_chat_model_start(_SERIALIZED, [[]]))[0]
        await self._run.on_llm_new_token(text, chunk=ChatGenerationChunk(message=chunk))
        return chunk

    def finish(self, message: AIMessage, rest: str) -> None:
        """Send the last chunk. The message takes the chunks' id, by which LangGraph knows not to stream it again."""
        if self._run:
            message.id = self._id
            self._run.on_llm_new_token(rest, chunk=ChatGenerationChunk(message=self.last_chunk(message, rest)))
            self._run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]))

    async def afinish(self, message: AIMessage, rest: str) -> None:
        if self._run:
            message.id = self._id
            await self._run.on_llm_new_token(rest, chunk=ChatGenerationChunk(message=self.last_chunk(message, rest)))
            await self._run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]))
