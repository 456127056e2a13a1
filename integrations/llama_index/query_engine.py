"""Scores any query engine's final answer against its source nodes."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import AsyncStreamingResponse, Response, StreamingResponse
from llama_index.core.schema import NodeWithScore, QueryBundle

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY, Writer

from ..draft import Observing, Setup
from ..turn import Verdict
from .engine_turn import EngineTurn, is_unread, shown_nodes, tagged_evidence
from .scores import as_nodes, metadata_of


class FeatureGapQueryEngine(BaseQueryEngine, Observing):
    """Wraps an engine and scores its answers. A `policy` abstains, flags or retrieves again, and holds a stream back.

    `field` names the part of a structured answer to score.
    `add_metadata=False` keeps the score out of `response.metadata`, for code that takes every value there for a node's.
    """

    def __init__(
        self,
        engine: BaseQueryEngine,
        *,
        scorer: Scorer,
        policy: Policy | None = None,
        retrieve: Retrieve | None = None,
        on_score: Callable[[Score], Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        add_metadata: bool = True,
        field: str | None = None,
        background: bool = False,
        sample: float = 1.0,
    ) -> None:
        if hasattr(engine, "as_query_engine"):
            raise FeatureGapError(f"{type(engine).__name__} is an index; pass its .as_query_engine()")
        if retrieve and not policy:
            raise FeatureGapError("`retrieve` is used only under a `policy`; pass one")
        if retrieve and type(engine).synthesize is BaseQueryEngine.synthesize:
            raise FeatureGapError(
                f"{type(engine).__name__} cannot answer from given nodes, so it cannot retrieve again"
            )
        super().__init__(engine.callback_manager)
        self._engine = engine
        self._retrieve = retrieve
        self._add_metadata = add_metadata
        self._guards = policy is not None
        self._setup = Setup(
            scorer, policy, on_score, log, writer, field, guards=self._guards, background=background, sample=sample
        )

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._engine.retrieve(query_bundle)

    def synthesize(
        self,
        query_bundle: QueryBundle,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
    ) -> Any:
        return self._answer(query_bundle, lambda query: self._engine.synthesize(query, nodes, additional_source_nodes))

    async def asynthesize(
        self,
        query_bundle: QueryBundle,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
    ) -> Any:
        more = additional_source_nodes
        return await self._aanswer(query_bundle, lambda query: self._engine.asynthesize(query, nodes, more))

    def _get_prompt_modules(self) -> dict[str, Any]:
        return self._engine._get_prompt_modules()

    def _query(self, query_bundle: QueryBundle) -> Any:
        return self._answer(query_bundle, self._engine.query)

    async def _aquery(self, query_bundle: QueryBundle) -> Any:
        return await self._aanswer(query_bundle, self._engine.aquery)

    def _answer(self, query: QueryBundle, write: Callable[[QueryBundle], Any]) -> Any:
        """Have `write` answer, and return the scored response. A stream that need not wait is scored once read."""
        turn = EngineTurn(self._setup, self._retrieve, tagged_evidence(query.query_str))
        with turn.writing():
            response = write(query)
            turn.wrote(response)
        if is_unread(response) and turn.flows:
            return self._pending(turn, response, self._stream(turn, query, response))
        with turn:
            turn.read()
            if self._guards:
                return self._enforced(turn.decide(turn.nodes, partial(self._rewrite, turn, query)))
            return self._annotated(turn, response, turn.decide())

    async def _aanswer(self, query: QueryBundle, write: Callable[[QueryBundle], Awaitable[Any]]) -> Any:
        turn = EngineTurn(self._setup, self._retrieve, tagged_evidence(query.query_str))
        with turn.writing():
            response = await write(query)
            turn.wrote(response)
        if is_unread(response) and turn.flows:
            stream = self._astream if isinstance(response, AsyncStreamingResponse) else self._stream
            return self._pending(turn, response, stream(turn, query, response))
        with turn:
            await turn.aread()
            if self._guards:
                return self._enforced(await turn.adecide(turn.nodes, partial(self._arewrite, turn, query)))
            return self._annotated(turn, response, await turn.adecide())

    def _rewrite(self, turn: EngineTurn, query: QueryBundle, passages: Any) -> None:
        """Add a draft to the turn that answers from a retry's passages."""
        with turn.writing():
            turn.wrote(self._engine.synthesize(query, as_nodes(passages)))
        turn.read()

    async def _arewrite(self, turn: EngineTurn, query: QueryBundle, passages: Any) -> None:
        with turn.writing():
            turn.wrote(await self._engine.asynthesize(query, as_nodes(passages)))
        await turn.aread()

    def _stream(self, turn: EngineTurn, query: QueryBundle, response: Any) -> Generator[str, None, None]:
        with turn.marking_breaks(partial(self._attach, response)):
            yield from turn.sentences() if self._guards else turn.pieces()
            if not self._guards:
                self._annotated(turn, response, turn.decide())
                return
            verdict = turn.decide(turn.nodes, partial(self._rewrite, turn, query))
        yield self._conclude(response, verdict)

    async def _astream(self, turn: EngineTurn, query: QueryBundle, response: Any) -> AsyncGenerator[str, None]:
        with turn.marking_breaks(partial(self._attach, response)):
            async with aclosing(turn.asentences() if self._guards else turn.apieces()) as pieces:
                async for piece in pieces:
                    yield piece
            if not self._guards:
                self._annotated(turn, response, await turn.adecide())
                return
            verdict = await turn.adecide(turn.nodes, partial(self._arewrite, turn, query))
        yield self._conclude(response, verdict)

    def _pending(self, turn: EngineTurn, response: Any, stream: Any) -> Any:
        """Return the response with our stream in it.

        `get_response` may hand the nodes and the metadata on before the stream is read, so both later change in place.
        """
        response.response_gen = stream
        response.source_nodes = turn.nodes
        if self._add_metadata:
            response.metadata = dict(response.metadata or {})
        setattr(response, METADATA_KEY, None)
        return response

    def _annotated(self, turn: EngineTurn, response: Any, verdict: Verdict) -> Any:
        """Return the engine's own response with its score attached, for an engine without a policy."""
        response.source_nodes[:] = turn.nodes
        if pieces := turn.drafts[0].pieces:
            response.response_txt = "".join(pieces)
        self._attach(response, metadata_of(verdict))
        return response

    def _enforced(self, verdict: Verdict) -> Any:
        """Return a response that shows what the policy decided. A stream stays a stream, of one piece."""
        response = verdict.draft.result
        if isinstance(response, AsyncStreamingResponse):
            shown: Any = AsyncStreamingResponse(_async_once(verdict.text))
        elif isinstance(response, StreamingResponse):
            shown = StreamingResponse(piece for piece in [verdict.text])
        else:
            shown = Response(verdict.text) if verdict.is_replaced or verdict.notice else response
        shown.source_nodes = shown_nodes(verdict)
        shown.metadata = _shown_metadata(verdict)
        self._attach(shown, verdict.metadata())
        return shown

    def _conclude(self, response: Any, verdict: Verdict) -> str:
        """Put the verdict on the response, and return the stream's last piece."""
        metadata = _shown_metadata(verdict)
        response.source_nodes[:] = shown_nodes(verdict)
        if response.metadata is not None:
            response.metadata.clear()
            response.metadata.update(metadata or {})
        if isinstance(response, StreamingResponse):  # the async kind adds its pieces up by itself
            response.response_txt = verdict.text
        self._attach(response, verdict.metadata())
        return verdict.rest

    def _attach(self, response: Any, metadata: dict[str, Any]) -> None:
        setattr(response, METADATA_KEY, metadata)
        if self._add_metadata:
            response.metadata = response.metadata if response.metadata is not None else {}
            response.metadata[METADATA_KEY] = metadata


def _shown_metadata(verdict: Verdict) -> dict[str, Any] | None:
    """Return the response's metadata. A replaced answer keeps only its nodes', and not the steps that led to it."""
    metadata = verdict.draft.result.metadata
    if metadata is None:
        return None
    if verdict.is_replaced:
        return {node.node_id: node.metadata for node in shown_nodes(verdict)}
    return dict(metadata)


async def _async_once(text: str) -> AsyncGenerator[str, None]:
    yield text
