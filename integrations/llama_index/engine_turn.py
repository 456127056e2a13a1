"""One question to a query engine or a chat engine: its drafts, read whole or as they stream."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from dataclasses import replace
from typing import Any

from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.instrumentation.dispatcher import active_instrument_tags
from llama_index.core.schema import NodeWithScore

from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY

from ..draft import Setup
from ..evidence import Evidence
from ..turn import Turn, Verdict
from .watch import Watch

EMPTY_RESPONSE = "Empty Response"  # what LlamaIndex answers when it has no nodes, or has swallowed an error


def tagged_evidence(question: str, history: Sequence[Any] = ()) -> Evidence:
    """Return evidence without passages yet, whose metadata is what `instrument_tags` has set."""
    return Evidence(question, (), history, active_instrument_tags.get())


def is_unread(response: Any) -> bool:
    is_stream = isinstance(response, StreamingResponse | AsyncStreamingResponse)
    return is_stream and response.response_txt is None and response.response_gen is not None


def answer_of(response: Any) -> Any:
    """Return the text or the structured value of a response that is not an unread stream."""
    is_stream = isinstance(response, StreamingResponse | AsyncStreamingResponse)
    return _said(response.response_txt if is_stream else response.response)


def _said(answer: Any) -> Any:
    return "" if answer is None or answer == EMPTY_RESPONSE else answer


def shown_nodes(verdict: Verdict) -> list[NodeWithScore]:
    """Return the verdict's nodes. A replaced answer may stand on them as a postprocessor's draft, so that goes."""
    nodes = list(verdict.draft.evidence.passages)
    for index, node in enumerate(nodes):
        if verdict.is_replaced and METADATA_KEY in node.metadata:
            nodes[index] = node.model_copy(deep=True)
            del nodes[index].metadata[METADATA_KEY]
    return nodes


class EngineTurn(Turn):
    def __init__(self, setup: Setup, retrieve: Retrieve | None, evidence: Evidence, condenses: bool = False) -> None:
        super().__init__(setup, retrieve)
        self._evidence = evidence
        self._condenses = condenses
        self._stream: Any = None
        self._remembered: list[str] = []

    @property
    def nodes(self) -> list[NodeWithScore]:
        """The first draft's evidence."""
        return list(self.drafts[0].evidence.passages)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open a draft. A retry is judged on the first one's question."""
        evidence = self._evidence
        if self.drafts:
            evidence = replace(evidence, question=self.drafts[0].evidence.question)
        draft = self.draft(evidence)
        condenses = self._condenses and len(self.drafts) == 1
        self._watch = Watch(self._setup.scorer, draft, condenses, remembered=self._remembered)
        try:
            with self._watch.active():
                yield
        except BaseException:
            draft.close()
            raise

    def wrote(self, response: Any) -> None:
        draft = self.drafts[-1]
        draft.evidence = replace(draft.evidence, passages=self._watch.provenance.retrieved(response.source_nodes))
        draft.result = response
        self._stream = response.response_gen if is_unread(response) else None
        draft.answer = "" if self._stream else answer_of(response)

    def pieces(self) -> Generator[str, None, None]:
        """Yield the pieces of the last draft, if it is a stream. Its model is called only as it is read."""
        draft = self.drafts[-1]
        stream = self._stream
        self._stream = None
        written: list[str] = []
        try:
            while stream:
                with self._watch.active():
                    piece = next(stream, None)
                if piece is None:
                    break
                written.append(piece)
                draft.add(piece)
                yield piece
        finally:
            if stream:
                draft.answer = _said("".join(written))
                draft.pieces = written
            if hasattr(stream, "close"):
                stream.close()

    async def apieces(self) -> AsyncGenerator[str, None]:
        draft = self.drafts[-1]
        stream = self._stream
        self._stream = None
        written: list[str] = []
        try:
            while stream:
                with self._watch.active():
                    piece = await _next(stream)
                if piece is None:
                    break
                written.append(piece)
                draft.add(piece)
                yield piece
        finally:
            if stream:
                draft.answer = _said("".join(written))
                draft.pieces = written
            if hasattr(stream, "aclose"):
                await stream.aclose()

    def read(self) -> None:
        for _ in self.pieces():
            pass

    async def aread(self) -> None:
        async for _ in self.apieces():
            pass

    def sentences(self) -> Generator[str, None, None]:
        """Yield the sentences that pass. The writer stops at the first that does not."""
        with closing(self.pieces()) as pieces:
            for piece in pieces:
                if text := self.release(piece):
                    yield text
                if self.has_failed:
                    return

    async def asentences(self) -> AsyncGenerator[str, None]:
        async with aclosing(self.apieces()) as pieces:
            async for piece in pieces:
                if text := await self.arelease(piece):
                    yield text
                if self.has_failed:
                    return

    @contextmanager
    def marking_breaks(self, attach: Callable[[dict[str, Any]], None]) -> Iterator[None]:
        """Wrap a stream that reaches the user. If it dies or is left, mark what was shown as not scored."""
        with self:
            try:
                yield
            except BaseException as error:
                score = self.drafts[0].broken(error)
                if self.drafts[0].is_sampled:
                    self.drafts[0].tell(score)
                attach(score.as_metadata())
                raise


async def _next(stream: Any) -> str | None:
    """Return the stream's next piece, or None at its end. An engine's async form may give a blocking stream."""
    if hasattr(stream, "__anext__"):
        return await anext(stream, None)
    return await asyncio.to_thread(next, stream, None)
