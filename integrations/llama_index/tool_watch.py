"""Watches an agent's tool run, to tell what it retrieved from what a model inside it wrote."""

from collections.abc import Iterable, Sequence
from typing import Any

from llama_index.core.instrumentation.events import llm as llm_events
from llama_index.core.instrumentation.events.retrieval import RetrievalEndEvent
from llama_index.core.schema import NodeWithScore
from llama_index.core.tools import ToolOutput

from featuregap_rag.text.passages import items_of, passages_of

from ..evidence import Passage, react
from ..evidence.own_words import parsed, texts_in, without
from ..evidence.passages import distinct, result_passages
from .provenance import RESPONSES, Provenance


class ToolWatch:
    def __init__(self, tool: Any = None, span_id: str = "") -> None:
        self.tool = tool
        self.span_id = span_id
        self.provenance = Provenance()
        self._said: list[str] = []
        self._retrieved: list[NodeWithScore] = []
        self._given: list[NodeWithScore] = []  # to the models that wrote, after every postprocessor
        self._inner: list[Passage] = []  # from the tools of an agent inside this one

    def handle(self, event: Any) -> None:
        if isinstance(event, RetrievalEndEvent):
            self._retrieved += self.provenance.retrieved(event.nodes)
        elif isinstance(event, llm_events.LLMChatEndEvent) and event.response:
            self._note_reply(event.response.message.content or "")
        elif isinstance(event, llm_events.LLMCompletionEndEvent):
            self._note_reply(event.response.text)

    def synthesizing(self, query: Any, nodes: Sequence[NodeWithScore], llm: Any) -> None:
        self._given += self.provenance.retrieved(nodes)

    def returned(self, result: Any) -> None:
        if isinstance(result, RESPONSES):
            self.provenance.note_answer(result)
        elif isinstance(result, ToolOutput) and not result.is_error:
            self._inner += without(self._said, result_passages(result.content))

    def is_written_by_a_model(self, output: ToolOutput) -> bool:
        shown = result_passages(output.content)
        return isinstance(output.raw_output, RESPONSES) or without(self._said, shown) != shown

    def passages(self, output: ToolOutput) -> list[Passage] | None:
        """Return the output's evidence, in which a model's words stand for what it was given. None for plain text."""
        raw = output.raw_output
        if isinstance(raw, RESPONSES):
            return as_passages(self.provenance.retrieved(raw.source_nodes))
        if isinstance(raw, list) and raw and all(isinstance(node, NodeWithScore) for node in raw):
            return as_passages(self.provenance.retrieved(raw))
        if not self.is_written_by_a_model(output):
            return None
        own = without(self._said, result_passages(output.content))
        return distinct([*own, *as_passages(self._given or self._retrieved), *self._inner])

    def _note_reply(self, text: str) -> None:
        self.provenance.note_answer(text)
        self._said += texts_in([text, parsed(text), react.answer_in(text)])


def as_passages(nodes: Iterable[NodeWithScore]) -> list[Passage]:
    items = items_of(nodes)
    return [Passage(text, node) for text, node in zip(passages_of(items), items, strict=True)]
