"""Scores any query engine's final answer against its source nodes."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import AsyncStreamingResponse, PydanticResponse, Response, StreamingResponse
from llama_index.core.schema import NodeWithScore, QueryBundle

from featuregap_rag import FeatureGapError, Outcome, Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY, Writer
from featuregap_rag.text.passages import Context

from .scores import AnswerScorer, as_nodes


class FeatureGapQueryEngine(BaseQueryEngine):
    """Annotates by default. With a `policy` it abstains or retrieves again, and a stream waits for the verdict.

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
        self._engine, self._policy, self._retrieve, self._add_metadata = engine, policy, retrieve, add_metadata
        self._score = AnswerScorer(scorer, policy, on_score, log, writer)

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._engine.retrieve(query_bundle)

    def synthesize(
        self,
        query_bundle: QueryBundle,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
    ) -> Any:
        return self._judge(query_bundle, self._engine.synthesize(query_bundle, nodes, additional_source_nodes))

    async def asynthesize(
        self,
        query_bundle: QueryBundle,
        nodes: list[NodeWithScore],
        additional_source_nodes: Sequence[NodeWithScore] | None = None,
    ) -> Any:
        response = await self._engine.asynthesize(query_bundle, nodes, additional_source_nodes)
        return await self._ajudge(query_bundle, response)

    def _get_prompt_modules(self) -> dict[str, Any]:
        return self._engine._get_prompt_modules()

    def _query(self, query_bundle: QueryBundle) -> Any:
        return self._judge(query_bundle, self._engine.query(query_bundle))

    async def _aquery(self, query_bundle: QueryBundle) -> Any:
        return await self._ajudge(query_bundle, await self._engine.aquery(query_bundle))

    def _judge(self, query: QueryBundle, first: Any) -> Any:
        if self._policy is None:
            return self._annotate(query.query_str, first)
        responses = [first]

        def answer(question: str, context: Context) -> Score:
            if context is not first.source_nodes:
                responses.append(self._engine.synthesize(query, as_nodes(context)))
            return self._score(question, responses[-1].source_nodes, _text(responses[-1]))

        return self._enforce(self._policy.run(answer, query.query_str, first.source_nodes, self._retrieve), responses)

    async def _ajudge(self, query: QueryBundle, first: Any) -> Any:
        if self._policy is None:
            return await asyncio.to_thread(self._annotate, query.query_str, first)
        responses = [first]

        async def answer(question: str, context: Context) -> Score:
            if context is not first.source_nodes:
                responses.append(await self._engine.asynthesize(query, as_nodes(context)))
            last = responses[-1]
            whole = await last.get_response() if isinstance(last, AsyncStreamingResponse) else last
            return await asyncio.to_thread(lambda: self._score(question, last.source_nodes, _text(whole)))

        outcome = await self._policy.arun(answer, query.query_str, first.source_nodes, self._retrieve)
        return self._enforce(outcome, responses)

    def _annotate(self, question: str, response: Any) -> Any:
        def finish(text: str | None) -> None:
            self._attach(response, self._score(question, response.source_nodes, text).as_metadata(text))

        def pieces(source: Any) -> Generator[str, None, None]:
            text = ""
            for piece in source:
                text += piece
                yield piece
            response.response_txt = text
            finish(text)

        async def apieces(source: Any) -> AsyncGenerator[str, None]:
            text = ""
            async for piece in source:
                text += piece
                yield piece
            response.response_txt = text
            await asyncio.to_thread(finish, text)

        if getattr(response, "response_gen", None) is None or response.response_txt is not None:
            finish(getattr(response, "response_txt", None) or _text(response))
            return response
        setattr(response, METADATA_KEY, None)
        if self._add_metadata:  # `get_response` may hand this dictionary on before the score is in it
            response.metadata = dict(response.metadata or {})
        wrap = apieces if isinstance(response, AsyncStreamingResponse) else pieces
        response.response_gen = wrap(response.response_gen)
        return response

    def _enforce(self, outcome: Outcome, responses: list[Any]) -> Any:
        response, text = responses[-1], outcome.answer
        sources = {"source_nodes": response.source_nodes, "metadata": response.metadata}
        if isinstance(response, AsyncStreamingResponse):
            response = AsyncStreamingResponse(_async_once(text), **sources)
        elif isinstance(response, StreamingResponse):
            response = StreamingResponse((piece for piece in [text]), **sources)
        elif outcome.action == "abstain":
            response = Response(text, **sources)
        self._attach(response, outcome.as_metadata())
        return response

    def _attach(self, response: Any, metadata: dict[str, Any]) -> None:
        setattr(response, METADATA_KEY, metadata)
        if self._add_metadata:
            response.metadata = response.metadata if response.metadata is not None else {}
            response.metadata[METADATA_KEY] = metadata


def _text(response: Any) -> str | None:
    if isinstance(response, StreamingResponse):
        return response.get_response().response
    if isinstance(response, PydanticResponse):
        return response.response.model_dump_json() if response.response else None
    return response.response


async def _async_once(text: str) -> AsyncGenerator[str, None]:
    yield text
