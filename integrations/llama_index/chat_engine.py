"""The policy for chat engines, which bypass query engines and write to their memory before they return."""

import asyncio
import copy
import os
import sys
from collections.abc import AsyncGenerator, Callable
from typing import Any

from llama_index.core.chat_engine.types import AgentChatResponse, BaseChatEngine, StreamingAgentChatResponse
from llama_index.core.llms import ChatMessage, ChatResponse
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle

from featuregap_rag import FeatureGapError, Outcome, Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY, Writer
from featuregap_rag.text.passages import Context

from .scores import AnswerScorer, as_nodes


class FeatureGapChatEngine(BaseChatEngine):
    """Wraps a `context`, `condense_plus_context` or `condense_question` engine. No draft enters its memory."""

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
    ) -> None:
        if not hasattr(engine, "_memory"):
            raise FeatureGapError(f"{type(engine).__name__} has no memory that drafts can be kept out of")
        if retrieve and not hasattr(engine, "_retriever"):
            raise FeatureGapError(f"{type(engine).__name__} has no retriever; guard its query engine to retrieve again")
        self._engine: Any = engine
        self._policy, self._retrieve = policy or Policy(), retrieve
        self._score = AnswerScorer(scorer, policy, on_score, log, writer)

    @property
    def chat_history(self) -> list[ChatMessage]:
        return self._engine.chat_history

    def reset(self) -> None:
        self._engine.reset()

    def chat(self, message: str, chat_history: list[ChatMessage] | None = None) -> AgentChatResponse:
        memory = self._engine._memory
        if chat_history is not None:
            memory.set(chat_history)
        history = memory.get(input=message)
        drafts = [self._stand_in(history, None).chat(message)]
        first = drafts[0].source_nodes

        def answer(question: str, context: Context) -> Score:
            if context is not first:
                drafts.append(self._stand_in(history, context).chat(message))
            return self._score(question, drafts[-1].source_nodes, drafts[-1].response)

        outcome = self._policy.run(answer, _standalone(message, drafts[0]), first, self._retrieve)
        memory.put_messages(_exchange(message, outcome))
        return _shown(outcome, drafts[-1])

    async def achat(self, message: str, chat_history: list[ChatMessage] | None = None) -> AgentChatResponse:
        memory = self._engine._memory
        if chat_history is not None:
            await memory.aset(chat_history)
        history = await memory.aget(input=message)
        drafts = [await self._stand_in(history, None).achat(message)]
        first = drafts[0].source_nodes

        async def answer(question: str, context: Context) -> Score:
            if context is not first:
                drafts.append(await self._stand_in(history, context).achat(message))
            return await asyncio.to_thread(self._score, question, drafts[-1].source_nodes, drafts[-1].response)

        outcome = await self._policy.arun(answer, _standalone(message, drafts[0]), first, self._retrieve)
        await memory.aput_messages(_exchange(message, outcome))
        return _shown(outcome, drafts[-1])

    def stream_chat(self, message: str, chat_history: list[ChatMessage] | None = None) -> StreamingAgentChatResponse:
        return _as_stream(self.chat(message, chat_history))

    async def astream_chat(
        self, message: str, chat_history: list[ChatMessage] | None = None
    ) -> StreamingAgentChatResponse:
        return _as_stream(await self.achat(message, chat_history))

    def _stand_in(self, history: list[ChatMessage], context: Context | None) -> Any:
        """The engine with a memory to throw away and, on a retry, the given passages."""
        engine = copy.copy(self._engine)
        engine._memory = ChatMemoryBuffer.from_defaults(list(history), token_limit=sys.maxsize, tokenizer_fn=str.split)
        if context is not None:
            engine._retriever, engine._node_postprocessors = _Given(as_nodes(context)), []
        return engine


class _Given(BaseRetriever):
    def __init__(self, nodes: list[NodeWithScore]) -> None:
        super().__init__()
        self._nodes = nodes

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._nodes


def _standalone(message: str, draft: AgentChatResponse) -> str:
    """The question that the engine searched for, which a condensing engine has freed of its history."""
    searched = draft.sources[0].raw_input if draft.sources else {}
    return str(searched.get("message") or searched.get("query") or message)


def _exchange(message: str, outcome: Outcome) -> list[ChatMessage]:
    return [ChatMessage(role="user", content=message), ChatMessage(role="assistant", content=outcome.answer)]


def _shown(outcome: Outcome, draft: AgentChatResponse) -> AgentChatResponse:
    sources = [] if outcome.action == "abstain" else draft.sources  # a query engine's output there holds the draft
    metadata = {METADATA_KEY: outcome.as_metadata()}
    return AgentChatResponse(outcome.answer, sources, draft.source_nodes, metadata=metadata)


def _as_stream(response: AgentChatResponse) -> StreamingAgentChatResponse:
    whole = ChatResponse(message=ChatMessage(role="assistant", content=response.response), delta=response.response)

    async def once() -> AsyncGenerator[ChatResponse, None]:
        yield whole

    stream = StreamingAgentChatResponse(
        response=response.response,
        sources=response.sources,
        source_nodes=response.source_nodes,
        chat_stream=(each for each in [whole]),
        achat_stream=once(),
        is_writing_to_memory=False,
    )
    setattr(stream, METADATA_KEY, (response.metadata or {})[METADATA_KEY])
    return stream
