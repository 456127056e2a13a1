"""The policy for chat engines, which bypass query engines and write to their memory before they return."""

import os
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from functools import partial
from typing import Any

from llama_index.core.chat_engine.types import AgentChatResponse, BaseChatEngine, StreamingAgentChatResponse
from llama_index.core.llms import ChatMessage, ChatResponse

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY, Writer

from ..draft import Observing, Setup
from .chat_turn import ChatTurn


class FeatureGapChatEngine(BaseChatEngine, Observing):
    """Guards a `context`, `condense_plus_context` or `condense_question` engine. Its memory keeps what was shown.

    With `background` or a `sample`, and no `policy`, it only observes.
    """

    def __init__(
        self,
        engine: BaseChatEngine,
        *,
        scorer: Scorer,
        policy: Policy | None = None,
        retrieve: Retrieve | None = None,
        on_score: Callable[[Score], Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        field: str | None = None,
        background: bool = False,
        sample: float = 1.0,
    ) -> None:
        if not hasattr(engine, "_memory"):
            raise FeatureGapError(f"{type(engine).__name__} has no memory that drafts can be kept out of")
        if retrieve and not (hasattr(engine, "_retriever") and hasattr(engine, "_node_postprocessors")):
            raise FeatureGapError(f"{type(engine).__name__} has no retriever; guard its query engine to retrieve again")
        self._engine: Any = engine
        self._retrieve = retrieve
        guards = bool(policy or retrieve) or not (background or sample < 1)
        self._setup = Setup(
            scorer, policy, on_score, log, writer, field, guards=guards, background=background, sample=sample
        )

    @property
    def chat_history(self) -> list[ChatMessage]:
        return self._engine.chat_history

    def reset(self) -> None:
        self._engine.reset()

    def chat(self, message: str, chat_history: list[ChatMessage] | None = None) -> AgentChatResponse:
        return self._finish(self._begin(message, chat_history, streams=False))

    async def achat(self, message: str, chat_history: list[ChatMessage] | None = None) -> AgentChatResponse:
        return await self._afinish(await self._abegin(message, chat_history, streams=False))

    def stream_chat(self, message: str, chat_history: list[ChatMessage] | None = None) -> StreamingAgentChatResponse:
        turn = self._begin(message, chat_history, streams=True)
        if not turn.flows:
            return _as_stream(self._finish(turn))
        response = _pending(turn)

        def pieces() -> Generator[ChatResponse, None, None]:
            with turn.marking_breaks(partial(setattr, response, METADATA_KEY)):
                yield from (_piece(turn.released, text) for text in turn.sentences())
                whole = self._finish(turn)
            yield _piece(_fill(response, whole).response, turn.rest)

        response.chat_stream = pieces()
        return response

    async def astream_chat(
        self, message: str, chat_history: list[ChatMessage] | None = None
    ) -> StreamingAgentChatResponse:
        turn = await self._abegin(message, chat_history, streams=True)
        if not turn.flows:
            return _as_stream(await self._afinish(turn))
        response = _pending(turn)

        async def pieces() -> AsyncGenerator[ChatResponse, None]:
            with turn.marking_breaks(partial(setattr, response, METADATA_KEY)):
                async with aclosing(turn.asentences()) as sentences:
                    async for text in sentences:
                        yield _piece(turn.released, text)
                whole = await self._afinish(turn)
            yield _piece(_fill(response, whole).response, turn.rest)

        response.achat_stream = pieces()
        return response

    def _begin(self, message: str, chat_history: list[ChatMessage] | None, streams: bool) -> ChatTurn:
        memory = self._engine._memory
        if chat_history is not None:
            memory.set(chat_history)
        turn = ChatTurn(self._setup, self._retrieve, self._engine, message, memory.get(input=message), streams)
        turn.write(None)
        return turn

    async def _abegin(self, message: str, chat_history: list[ChatMessage] | None, streams: bool) -> ChatTurn:
        memory = self._engine._memory
        if chat_history is not None:
            await memory.aset(chat_history)
        turn = ChatTurn(self._setup, self._retrieve, self._engine, message, await memory.aget(input=message), streams)
        await turn.awrite(None)
        return turn

    def _finish(self, turn: ChatTurn) -> AgentChatResponse:
        with turn:
            turn.read()
            response = turn.response(turn.decide(turn.nodes, turn.write))
        self._engine._memory.put_messages(turn.exchange(response))
        return response

    async def _afinish(self, turn: ChatTurn) -> AgentChatResponse:
        with turn:
            await turn.aread()
            response = turn.response(await turn.adecide(turn.nodes, turn.awrite))
        await self._engine._memory.aput_messages(turn.exchange(response))
        return response


def _piece(text: str, delta: str) -> ChatResponse:
    return ChatResponse(message=ChatMessage(role="assistant", content=text), delta=delta)


def _pending(turn: ChatTurn) -> StreamingAgentChatResponse:
    response = StreamingAgentChatResponse(source_nodes=turn.nodes, is_writing_to_memory=False)
    setattr(response, METADATA_KEY, None)
    return response


def _fill(stream: StreamingAgentChatResponse, whole: AgentChatResponse) -> StreamingAgentChatResponse:
    stream.response = whole.response
    stream.sources = whole.sources
    stream.source_nodes = whole.source_nodes
    setattr(stream, METADATA_KEY, (whole.metadata or {})[METADATA_KEY])
    return stream


def _as_stream(whole: AgentChatResponse) -> StreamingAgentChatResponse:
    piece = _piece(whole.response, whole.response)

    async def once() -> AsyncGenerator[ChatResponse, None]:
        yield piece

    pieces = (only for only in [piece])
    return _fill(StreamingAgentChatResponse(chat_stream=pieces, achat_stream=once(), is_writing_to_memory=False), whole)
