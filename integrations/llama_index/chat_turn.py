"""One message to a chat engine. Its drafts are written by a copy of the engine, with a memory to throw away."""

import copy
from collections.abc import Callable
from typing import Any

from llama_index.core.base.response.schema import Response
from llama_index.core.chat_engine.types import AgentChatResponse
from llama_index.core.llms import ChatMessage
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle
from llama_index.core.tools import ToolOutput

from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import Context
from featuregap_rag.text.prompts.history import history_of

from ..draft import Setup
from ..turn import Verdict
from .engine_turn import EngineTurn, shown_nodes, tagged_evidence
from .provenance import RESPONSES
from .scores import as_nodes, metadata_of
from .staging import scratch_memory


class ChatTurn(EngineTurn):
    def __init__(
        self, setup: Setup, retrieve: Retrieve | None, engine: Any, message: str, history: list[Any], streams: bool
    ) -> None:
        super().__init__(setup, retrieve, tagged_evidence(message, history_of(history)), condenses=True)
        self._engine = engine
        self._message = message
        self._history = history
        self._streams = streams
        self._remembered = [turn.content for turn in history if turn.role == "system" and turn.content]
        self._sources: list[list[ToolOutput]] = []
        self._diverted: list[Any] = []
        self.rest = ""  # of the final text, what was not yet released

    def write(self, passages: Context | None) -> None:
        """Write the first draft, which may be an unread stream; or, from other passages, a whole one."""
        with self.writing():
            self._wrote(self._stand_in(passages).chat(self._message))
        if passages is not None:
            self.read()

    async def awrite(self, passages: Context | None) -> None:
        with self.writing():
            self._wrote(await self._stand_in(passages).achat(self._message))
        if passages is not None:
            await self.aread()

    def response(self, verdict: Verdict) -> AgentChatResponse:
        nodes = shown_nodes(verdict)
        self.rest = verdict.rest
        sources = [] if verdict.is_replaced else self._sources[self.drafts.index(verdict.draft)]
        for source in sources:
            if isinstance(source.raw_output, RESPONSES):  # a query engine's, with its own copy of text and nodes
                source.content = verdict.text
                source.raw_output = Response(verdict.text, nodes, source.raw_output.metadata)
        return AgentChatResponse(verdict.text, sources, nodes, metadata={METADATA_KEY: metadata_of(verdict)})

    def exchange(self, response: AgentChatResponse) -> list[ChatMessage]:
        return [ChatMessage(role="user", content=self._message), ChatMessage(role="assistant", content=str(response))]

    def _wrote(self, reply: AgentChatResponse) -> None:
        self._sources.append(reply.sources)
        self.wrote(self._diverted.pop() if self._diverted else reply)

    def _stand_in(self, passages: Context | None) -> Any:
        engine = copy.copy(self._engine)
        engine._memory = scratch_memory(list(self._history))
        if passages is not None:
            engine._retriever = _Given(as_nodes(passages))
            engine._node_postprocessors = []
        # An engine's own `stream_chat` reads its model in a thread that nothing can stop.
        if hasattr(engine, "_query_engine"):
            engine._query_engine = _Diverting(_streaming(engine._query_engine, self._streams), self._diverted.append)
        elif self._streams and hasattr(engine, "_get_response_synthesizer"):
            build = engine._get_response_synthesizer
            engine._get_response_synthesizer = lambda history, **_: _Diverting(
                build(history, streaming=True), self._diverted.append
            )
        return engine


class _Given(BaseRetriever):
    def __init__(self, nodes: list[NodeWithScore]) -> None:
        super().__init__()
        self._nodes = nodes

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._nodes


class _Diverting:
    """A query engine or a synthesizer whose response, which may be a stream, goes to `take` and not to its caller."""

    def __init__(self, writer: Any, take: Callable[[Any], None]) -> None:
        self._writer = writer
        self._take = take

    def query(self, *arguments: Any) -> Response:
        return self._blank(self._writer.query(*arguments))

    async def aquery(self, *arguments: Any) -> Response:
        return self._blank(await self._writer.aquery(*arguments))

    def synthesize(self, *arguments: Any) -> Response:
        return self._blank(self._writer.synthesize(*arguments))

    async def asynthesize(self, *arguments: Any) -> Response:
        return self._blank(await self._writer.asynthesize(*arguments))

    def _blank(self, response: Any) -> Response:
        self._take(response)
        return Response("", metadata=response.metadata)


def _streaming(engine: Any, streams: bool) -> Any:
    """Return a copy of the engine that streams or not, since other calls share its synthesizer."""
    if isinstance(engine, RetrieverQueryEngine):
        engine = copy.copy(engine)
        engine._response_synthesizer = copy.copy(engine._response_synthesizer)
        engine._response_synthesizer._streaming = streams
    return engine
