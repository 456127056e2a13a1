"""Watches an engine write one draft. LlamaIndex passes only text between its parts, but reports each step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, get_args

from llama_index.core.base.response.schema import RESPONSE_TYPE
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import llm as llm_events
from llama_index.core.instrumentation.events.query import QueryStartEvent
from llama_index.core.instrumentation.events.retrieval import RetrievalEndEvent, RetrievalStartEvent
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore

from featuregap_rag import Scorer
from featuregap_rag.score import METADATA_KEY

from ..draft import Draft
from ..grounds import Grounds
from .provenance import Provenance

LOCAL_CLASS = "FeatureGapLLM"
RESPONSES = get_args(RESPONSE_TYPE)

_STARTS = llm_events.LLMChatStartEvent, llm_events.LLMCompletionStartEvent
_CHUNKS = llm_events.LLMChatInProgressEvent, llm_events.LLMCompletionInProgressEvent
_ENDS = llm_events.LLMChatEndEvent, llm_events.LLMCompletionEndEvent

_active: ContextVar[tuple["Watch", ...]] = ContextVar("featuregap_watches", default=())


def known_grounds() -> Grounds | None:
    """What the engine that is calling a model has retrieved for it."""
    return next((each.draft.grounds for each in _active.get()[-1:] if each.draft.grounds.passages), None)


class Watch:
    """With `condenses`, the question is the first that the engine searches for, which it has freed of its history."""

    def __init__(self, scorer: Scorer, draft: Draft, condenses: bool = False) -> None:
        self._scorer, self.draft, self._condenses = scorer, draft, condenses
        self._questions = {draft.grounds.question}
        self._retrieved: Sequence[NodeWithScore] = ()
        self._has_synthesizer = False
        self._last_chunk: Any = None  # each wrapper around a model reports it again
        self.provenance = Provenance()

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set((*_active.get(), self))
        try:
            yield
        finally:
            _active.reset(token)

    def synthesizing(self, query: Any, nodes: Sequence[NodeWithScore], llm: Any) -> None:
        asked, self._has_synthesizer = getattr(query, "query_str", query), True
        grounds = replace(self.draft.grounds, passages=self.provenance.evidence(nodes), asked=asked)
        is_local = getattr(llm, "scorer", None) is self._scorer
        self.draft.begin(grounds, is_local, reads_ahead=asked in self._questions and not is_local)

    def handle(self, event: Any) -> None:
        if isinstance(event, QueryStartEvent | RetrievalStartEvent) and self._condenses:
            query = event.query if isinstance(event, QueryStartEvent) else event.str_or_query_bundle
            question, self._condenses = getattr(query, "query_str", str(query)), False
            self._questions.add(question)
            self.draft.grounds = replace(self.draft.grounds, question=question)
        elif isinstance(event, RetrievalEndEvent):
            self._retrieved = self.provenance.evidence(event.nodes)
        elif isinstance(event, llm_events.LLMPredictEndEvent):
            self.provenance.note_answer(event.output)
        elif isinstance(event, _STARTS):
            self._calling(event.model_dict.get("class_name") == LOCAL_CLASS)
        elif isinstance(event, _CHUNKS):
            self._replied(event.response, is_whole=event.response.raw is self._last_chunk)
            self._last_chunk = event.response.raw
        elif isinstance(event, _ENDS) and (reply := event.response):
            self._replied(reply, is_whole=True)
            self.provenance.note_answer(getattr(getattr(reply, "message", reply), "content", reply) or "")

    def _calling(self, is_local: bool) -> None:
        self.draft.attached = None
        self.draft.restart()
        if not self._has_synthesizer and self._retrieved is not self.draft.grounds.passages:  # an app's own engine
            self.draft.begin(replace(self.draft.grounds, passages=self._retrieved), is_local, not is_local)

    def _replied(self, reply: Any, is_whole: bool) -> None:
        extra = reply.additional_kwargs
        self.draft.note(reply.raw, is_whole)
        self.draft.note(extra, is_whole=True)
        if METADATA_KEY in extra and extra.get("model_name") == self._scorer.info.model:
            self.draft.attached = extra[METADATA_KEY]


class _Events(BaseEventHandler):
    def handle(self, event: Any, **kwargs: Any) -> None:
        for watch in _active.get():
            watch.handle(event)


class _Spans(NullSpanHandler):
    """Only a synthesizer's arguments have the nodes as they are after every postprocessor."""

    def span_enter(self, id_: str, bound_args: Any, instance: Any = None, *_: Any, **__: Any) -> None:
        if isinstance(instance, BaseSynthesizer) and {"query", "nodes"} <= (given := bound_args.arguments).keys():
            for watch in _active.get():
                watch.synthesizing(given["query"], given["nodes"], instance._llm)

    def span_exit(self, *_: Any, result: Any = None, **__: Any) -> None:
        if isinstance(result, RESPONSES):
            for watch in _active.get():
                watch.provenance.note_answer(result)


get_dispatcher().add_event_handler(_Events())
get_dispatcher().add_span_handler(_Spans())
