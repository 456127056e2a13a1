"""A Runnable that shows an answer only once a policy has accepted it."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import coerce_to_runnable
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_core.vectorstores import VectorStore

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import Writer

from ..draft import Setup
from .chain_turn import ChainTurn
from .chain_watch import STORES_HISTORY
from .hiding import check_private_names
from .streams import Relay


def guard(
    chain: Runnable | Callable[..., Any],
    *,
    scorer: Scorer,
    retriever: Runnable | Callable[[str], Any] | None = None,
    policy: Policy | None = None,
    retrieve: Retrieve | None = None,
    on_score: Callable[[Score], Any] | None = None,
    log: str | os.PathLike[str] | None = None,
    writer: Writer = "other",
    field: str | None = None,
) -> Runnable[str | Mapping[str, Any], AIMessage]:
    """Wrap `chain`, which answers from `{"question": …, "context": …}`, such as `prompt | model`.

    The result takes a question, or a dictionary with one and whatever else the chain needs. The first passages are the
    input's `context` or come from `retriever`; those of retries come from `retrieve`. With neither, the chain gets the
    input as it is and must retrieve by itself. A structured answer, of which `field` names the part to score, comes
    back in the message's `additional_kwargs["parsed"]`. Tracers see the drafts, and streams do not.
    """
    check_private_names()
    if isinstance(retriever, VectorStore):
        raise FeatureGapError(f"{type(retriever).__name__} is a vector store; pass its .as_retriever()")
    if isinstance(chain, RunnableWithMessageHistory) or getattr(chain, "memory", None):
        raise FeatureGapError(STORES_HISTORY)
    search = None if retriever is None else coerce_to_runnable(retriever)
    return _Guard(coerce_to_runnable(chain), search, Setup(scorer, policy, on_score, log, writer, field), retrieve)


class _Guard(Runnable[Any, AIMessage]):
    name = "featuregap_guard"

    def __init__(self, chain: Runnable, search: Runnable | None, setup: Setup, retrieve: Retrieve | None) -> None:
        self._chain = chain
        self._search = search
        self._turn = partial(ChainTurn, setup, retrieve, chain, search is not None)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> AIMessage:
        def run(given: Any, config: RunnableConfig) -> AIMessage:
            return [*self._run(given, config, streams=False)][-1]

        return self._call_with_config(run, input, config)  # type: ignore[arg-type]

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> AIMessage:
        async def run(given: Any, config: RunnableConfig) -> AIMessage:
            return [message async for message in self._arun(given, config, streams=False)][-1]

        return await self._acall_with_config(run, input, config)  # type: ignore[arg-type]

    def stream(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Iterator[AIMessage]:
        def run(inputs: Iterator[Any], config: RunnableConfig) -> Iterator[AIMessage]:
            return self._run(next(inputs), config, streams=True)

        return self._transform_stream_with_config(iter([input]), run, config)  # type: ignore[arg-type]

    def astream(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> AsyncIterator[AIMessage]:
        async def once() -> AsyncIterator[Any]:
            yield input

        def run(_inputs: AsyncIterator[Any], config: RunnableConfig) -> AsyncIterator[AIMessage]:
            return self._arun(input, config, streams=True)

        return self._atransform_stream_with_config(once(), run, config)  # type: ignore[arg-type]

    def _run(self, given: Any, config: RunnableConfig, streams: bool) -> Generator[AIMessage, None, None]:
        """Yield any released sentences, and then the message or, for a stream by sentences, its last chunk."""
        relay = Relay(config, is_async=False)
        with self._turn(given, config, streams or relay.has_readers) as turn:
            context = self._search.invoke(turn.question, config) if self._search and turn.searches else turn.context

            def write(passages: Any) -> None:
                with turn.writing(passages) as arguments:
                    turn.wrote(self._chain.invoke(*arguments))

            if streams or (relay.has_readers and turn.flows):
                with turn.writing(context) as arguments, closing(self._chain.stream(*arguments)) as chunks:  # type: ignore[type-var]
                    for chunk in chunks:
                        if text := turn.release(turn.add(chunk, relay.follow(chunk))):
                            yield relay.send(text)
                        if turn.has_failed:
                            break
                turn.wrote(turn.streamed)
            else:
                write(context)
            message, rest = turn.message(turn.decide(context, write))
        relay.finish(message, rest)
        yield relay.last_chunk(message, rest) if streams and turn.released else message

    async def _arun(self, given: Any, config: RunnableConfig, streams: bool) -> AsyncGenerator[AIMessage, None]:
        relay = Relay(config, is_async=True)
        search = self._search
        with self._turn(given, config, streams or relay.has_readers) as turn:
            context = await search.ainvoke(turn.question, config) if search and turn.searches else turn.context

            async def write(passages: Any) -> None:
                with turn.writing(passages) as arguments:
                    turn.wrote(await self._chain.ainvoke(*arguments))

            if streams or (relay.has_readers and turn.flows):
                with turn.writing(context) as arguments:
                    async with aclosing(self._chain.astream(*arguments)) as chunks:  # type: ignore[type-var]
                        async for chunk in chunks:
                            if text := await turn.arelease(turn.add(chunk, relay.follow(chunk))):
                                yield await relay.asend(text)
                            if turn.has_failed:
                                break
                turn.wrote(turn.streamed)
            else:
                await write(context)
            message, rest = turn.message(await turn.adecide(context, write))
        await relay.afinish(message, rest)
        yield relay.last_chunk(message, rest) if streams and turn.released else message
