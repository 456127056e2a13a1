"""Watches an engine write one draft. LlamaIndex passes only text between its parts, but reports each step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import llm as llm_events
from llama_index.core.instrumentation.events.query import QueryStartEvent
from llama_index.core.instrumentation.events.retrieval import RetrievalEndEvent, RetrievalStartEvent
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore
from llama_index.core.tools import ToolOutput

from featuregap_rag import Scorer
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import passages_of

from ..draft import Draft
from ..evidence import Evidence, read_message
from ..evidence.rule import facts_in
from ..recent import Recent
from .provenance import RESPONSES, Provenance
from .tool_watch import ToolWatch

LOCAL_CLASS = "FeatureGapLLM"

_STARTS = llm_events.LLMChatStartEvent, llm_events.LLMCompletionStartEvent
_CHUNKS = llm_events.LLMChatInProgressEvent, llm_events.LLMCompletionInProgressEvent
_ENDS = llm_events.LLMChatEndEvent, llm_events.LLMCompletionEndEvent

_active: ContextVar[tuple["Watch | ToolWatch", ...]] = ContextVar("featuregap_watches", default=())
_watched_tools: WeakValueDictionary[int, Any] = WeakValueDictionary()
_finished: Recent[tuple[ToolOutput, ToolWatch]] = Recent(
    256
)  # by the output's id, which stays its own while it is here


def known_evidence() -> Evidence | None:
    """Return what the engine or the agent that is calling a model has retrieved for it."""
    for watch in _active.get()[-1:]:
        if isinstance(watch, Watch) and watch.draft.evidence.passages:
            return watch.draft.evidence
    return None


def watch_tools(tools: Sequence[Any]) -> Sequence[Any]:
    """Watch every later call of these tools, and return them."""
    for tool in tools:
        own = getattr(tool, "base_tool", tool)  # a blocking tool gets a new adapter each time
        _watched_tools[id(own)] = own
    return tools


def watch_of(output: ToolOutput) -> ToolWatch:
    finished = _finished.get(id(output))
    return finished[1] if finished else ToolWatch()


class Watch:
    """With `condenses`, the question is the first that the engine searches for, which it has freed of its history.

    `remembered` are a memory's summaries, which an engine shows as system messages.
    """

    def __init__(
        self,
        scorer: Scorer,
        draft: Draft,
        condenses: bool = False,
        knows_evidence: bool = False,
        remembered: Sequence[str] = (),
    ) -> None:
        self.draft = draft
        self.provenance = Provenance()
        self._scorer = scorer
        self._condenses = condenses
        self._knows_evidence = knows_evidence
        self._remembered = remembered
        self._questions = {draft.evidence.question}
        self._retrieved: Sequence[NodeWithScore] = ()
        self._given: Sequence[NodeWithScore] = ()  # to the synthesizer, models' answers among them
        self._has_synthesizer = False
        self._last_chunk: Any = None  # each wrapper around a model reports it again

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set((*_active.get(), self))
        try:
            yield
        finally:
            _active.reset(token)

    def synthesizing(self, query: Any, nodes: Sequence[NodeWithScore], llm: Any) -> None:
        asked = getattr(query, "query_str", query)
        self._has_synthesizer = True
        self._given = nodes
        evidence = replace(self.draft.evidence, passages=self.provenance.retrieved(nodes), asked=asked, facts="")
        is_local = getattr(llm, "scorer", None) is self._scorer
        self.draft.begin(evidence, is_local, reads_ahead=asked in self._questions and not is_local)

    def returned(self, result: Any) -> None:
        if isinstance(result, RESPONSES):
            self.provenance.note_answer(result)

    def handle(self, event: Any) -> None:
        if isinstance(event, QueryStartEvent | RetrievalStartEvent) and self._condenses:
            query = event.query if isinstance(event, QueryStartEvent) else event.str_or_query_bundle
            question = getattr(query, "query_str", str(query))
            self._condenses = False
            self._questions.add(question)
            self.draft.evidence = replace(self.draft.evidence, question=question)
        elif isinstance(event, RetrievalEndEvent):
            self._retrieved = self.provenance.retrieved(event.nodes)
        elif isinstance(event, llm_events.LLMPredictEndEvent):
            self.provenance.note_answer(event.output)
        elif isinstance(event, _STARTS):
            self._calling(event.model_dict.get("class_name") == LOCAL_CLASS)
            if isinstance(event, llm_events.LLMChatStartEvent) and not self._knows_evidence:
                self._add_facts(event.messages)
        elif isinstance(event, _CHUNKS):
            self._replied(event.response, is_whole=event.response.raw is self._last_chunk)
            self._last_chunk = event.response.raw
        elif isinstance(event, _ENDS) and event.response:
            reply = event.response
            self._replied(reply, is_whole=True)
            self.provenance.note_answer(getattr(getattr(reply, "message", reply), "content", reply) or "")

    def _calling(self, is_local: bool) -> None:
        self.draft.attached = None
        self.draft.restart()
        is_own_engine = not (self._has_synthesizer or self._knows_evidence)  # an app's, which calls its model itself
        if is_own_engine and self._retrieved is not self.draft.evidence.passages:
            self.draft.begin(replace(self.draft.evidence, passages=self._retrieved), is_local, not is_local)

    def _add_facts(self, messages: Sequence[Any]) -> None:
        evidence = self.draft.evidence
        system = [read_message("system", message.content) for message in messages if message.role == "system"]
        shown = passages_of([*self._given, *evidence.passages])
        facts = facts_in(system, [*shown, *self._remembered, *self.provenance.said, *self._questions])
        if facts != evidence.facts:
            is_local = self.draft.writer == "self"
            self.draft.begin(replace(evidence, facts=facts), is_local, reads_ahead=not is_local)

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
        watches = _active.get()
        given = bound_args.arguments
        if isinstance(instance, BaseSynthesizer) and {"query", "nodes"} <= given.keys():
            for watch in watches:
                watch.synthesizing(given["query"], given["nodes"], instance._llm)
        elif id(instance) in _watched_tools and not any(getattr(watch, "tool", None) is instance for watch in watches):
            _active.set((*watches, ToolWatch(instance, id_)))

    def span_exit(self, id_: str, *_: Any, result: Any = None, **__: Any) -> None:
        ended = _end_tool_watch(id_)
        if ended and isinstance(result, ToolOutput):
            _finished.put(id(result), (result, ended))
        for watch in _active.get():
            watch.returned(result)

    def span_drop(self, id_: str, *_: Any, **__: Any) -> None:
        _end_tool_watch(id_)


def _end_tool_watch(span_id: str) -> ToolWatch | None:
    watches = _active.get()
    if watches and isinstance(watches[-1], ToolWatch) and watches[-1].span_id == span_id:
        _active.set(watches[:-1])
        return watches[-1]
    return None


get_dispatcher().add_event_handler(_Events())
get_dispatcher().add_span_handler(_Spans())
