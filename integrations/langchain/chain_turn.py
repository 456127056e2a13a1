"""One call of a guarded chain, without the parts that differ between sync and async."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig

from featuregap_rag import FeatureGapError
from featuregap_rag.policy import Retrieve
from featuregap_rag.text.answers.structured import answer_text
from featuregap_rag.text.passages import Context, join_passages

from ..draft import Setup
from ..evidence import Evidence
from ..turn import Turn, Verdict
from .calls import config_metadata
from .chain_watch import ChainWatch
from .messages import read_message
from .outputs import answer_in, as_message, merged
from .pairing import QUESTION_KEYS, Asked
from .passages import documents_of, whole
from .scores import final_message

_NO_CONTEXT = "guard needs a `retriever`, or a `context` in its input, or a chain that runs a retriever of its own"


class _Documents(list[Document]):
    """Documents for a chain that formats them itself, and their text for a prompt that takes them as they are."""

    def __str__(self) -> str:
        return join_passages(self)


class ChainTurn(Turn):
    def __init__(
        self,
        setup: Setup,
        retrieve: Retrieve | None,
        chain: Runnable,
        can_search: bool,
        given: Any,
        config: RunnableConfig,
        streams: bool,
    ) -> None:
        super().__init__(setup, retrieve)
        inputs = dict(given) if isinstance(given, Mapping) else dict.fromkeys(("question", "input"), given)
        if not any(isinstance(inputs.get(key), str) for key in QUESTION_KEYS):
            raise FeatureGapError(f"guard takes a question, or a dictionary with text under one of {QUESTION_KEYS}")
        asked = Asked.of(inputs) or Asked("")
        self.question = asked.question
        self.context = inputs.get("context") or []
        self.searches = "context" not in inputs
        self._is_fed = can_search or "context" in inputs
        if retrieve and not self._is_fed:
            raise FeatureGapError("to retrieve again, guard needs a `retriever`, and only the part that answers")
        self._given = given
        self._inputs = {"question": asked.question, **inputs}
        self._evidence = Evidence(asked.question, (), asked.history, config_metadata())
        self._config = config
        self._streams = streams
        self._has_model = _has_model(chain)
        self._watches: list[ChainWatch] = []
        self._chunks: list[Any] = []

    @property
    def streamed(self) -> Any:
        return merged(self._chunks)

    @contextmanager
    def writing(self, context: Context | None) -> Iterator[tuple[Any, RunnableConfig]]:
        """Open a draft, and yield the chain's input and config."""
        documents = _Documents(documents_of(context or [])) if self._is_fed else None
        draft = self.draft(replace(self._evidence, passages=whole(documents or [])))
        if not self._has_model:  # otherwise the prompt will soon tell exactly what to read
            draft.begin(draft.evidence)
        watch = ChainWatch(self._setup, draft, documents)
        self._watches.append(watch)
        try:
            inputs = self._given if documents is None else {**self._inputs, "context": documents}
            yield inputs, watch.config(self._config, self._streams)
        except (KeyError, TypeError) as error:  # as from a prompt that lacks its context
            if self._is_fed or watch.has_retrieved:
                raise
            raise FeatureGapError(_NO_CONTEXT) from error

    def add(self, chunk: Any, text: str) -> str:
        """Take a chunk of the chain's output with its text, and return that text."""
        self._chunks.append(chunk)
        if not self._watches[-1].has_model_call:
            self.drafts[-1].add(text)
        return text

    def wrote(self, output: Any) -> None:
        draft = self.drafts[-1]
        watch = self._watches[-1]
        draft.answer = answer_in(output, {"context": None, **self._inputs})
        draft.result = as_message(output, draft.answer)
        draft.note(draft.result.response_metadata, is_whole=True)
        watch.settle(answer_text(draft.answer))
        draft.add_passages(read_message(draft.result).passages)
        if not (self._is_fed or watch.has_retrieved):  # which may be right, as on a branch for small talk
            draft.why_no_context = _NO_CONTEXT

    def message(self, verdict: Verdict) -> tuple[AIMessage, str]:
        """Return the message, and the part of its text that was not yet released."""
        replies = []
        for draft, watch in zip(self.drafts, self._watches, strict=True):
            replies += [reply for _, reply in watch.calls] or [draft.result]
        return final_message(verdict, verdict.draft.result, replies), verdict.rest


def _has_model(chain: Any) -> bool:
    """Tell whether a model shows among the chain's steps, or under its bindings and fallbacks."""
    parts = vars(chain)
    inner = [*parts.get("middle", ()), *map(parts.get, ("first", "last", "bound", "runnable", "default"))]
    return isinstance(chain, BaseLanguageModel) or any(_has_model(step) for step in inner if isinstance(step, Runnable))
