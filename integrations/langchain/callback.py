"""Scores the answers of a chain, graph or agent that is otherwise unchanged."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from featuregap_rag import FeatureGapError, Score, Scorer
from featuregap_rag.log import Observers
from featuregap_rag.score import Writer
from featuregap_rag.text.passages import Context

from .messages import last_question, to_chat
from .pairing import Retrieval, Run, pair, squash
from .scores import reread, same_pass_score

SKIP_TAG = "featuregap:skip"
CONTEXT_KEY, QUESTION_KEY = "featuregap_context", "featuregap_question"

_OPEN_RUNS_PER_KEPT = 16
_UNSEEN = f"no retrieved document was seen in the prompt; pass the passages as the config's metadata {CONTEXT_KEY!r}"


@dataclass(eq=False)
class _Open(Run):
    messages: Sequence[BaseMessage] = ()  # set on a model call that may be an answer
    question: str = ""
    context: Context | None = None
    # On a root: calls without documents. Whether one was an answer or, say, a rewritten query shows only later.
    unpaired: list[tuple["_Open", BaseMessage]] = field(default_factory=list)


class FeatureGapCallback(BaseCallbackHandler):
    """Calls `on_score(score)` and appends to `log` for each answer, and keeps the scores of the last `max_runs` runs.

    It only observes: it changes no result and fails no run. Tag a model call `featuregap:skip` to leave it out.
    """

    def __init__(
        self,
        scorer: Scorer,
        on_score: Callable[[Score], Any] | None = None,
        *,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        max_runs: int = 1024,
    ) -> None:
        self._scorer, self._writer, self._max_runs = scorer, writer, max_runs
        self._observers = Observers(on_score, log)
        self._lock = threading.Lock()
        self._open: OrderedDict[UUID, _Open] = OrderedDict()
        self._scores: OrderedDict[str, list[Score]] = OrderedDict()

    def get_scores(self, run_id: UUID | str) -> list[Score]:
        """The scores of a top-level run, whose id is the config's `run_id`, in the order of their answers."""
        with self._lock:
            return list(self._scores.get(str(run_id), []))

    def get_score(self, run_id: UUID | str) -> Score:
        """The score of a run's last answer."""
        if scores := self.get_scores(run_id):
            return scores[-1]
        raise FeatureGapError(
            f"the run {run_id} has no score: it gave no answer, or is not among the last {self._max_runs}"
        )

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        with self._lock:
            self._start(run).note_inputs(inputs)

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        with self._lock:
            self._start(run)

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        with self._lock:
            opened = self._start(run)
            opened.query = query if isinstance(query, str) else ""
            if wanted := squash(opened.query):
                waiting = _root(opened).unpaired
                waiting[:] = [(call, reply) for call, reply in waiting if squash(reply.text) != wanted]

    def on_retriever_end(self, documents: Sequence[Document], **run: Any) -> None:
        with self._lock:
            if opened := self._open.get(run["run_id"]):
                opened.note_documents([document.page_content for document in documents])
        self._end(None, **run)

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **run)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **run: Any) -> None:
        metadata = run.get("metadata") or {}
        with self._lock:
            call = self._start(run)
            if call.is_inside_retriever or SKIP_TAG in (run.get("tags") or ()):
                return
            found = pair(call, messages[0])
            asked = next((each.inputs[-1].question for each in call.ancestors() if each.inputs), None)
            call.messages = messages[0]
            call.question = (
                metadata.get(QUESTION_KEY) or (found and found.query) or asked or last_question(messages[0])[1]
            )
            call.context = metadata.get(CONTEXT_KEY, found and found.passages)

    def on_llm_end(self, response: LLMResult, **run: Any) -> None:
        call = self._open.get(run["run_id"])
        try:
            for generation in response.generations[0] if call and call.messages else []:
                reply = getattr(generation, "message", None) or AIMessage(generation.text)
                if call and not getattr(reply, "tool_calls", None):
                    self._score(call, reply)
        finally:
            self._end(None, **run)

    def _end(self, outputs: Any, **run: Any) -> None:
        with self._lock:
            ended = self._open.pop(run["run_id"], None)
        if ended is None or not ended.unpaired:
            return
        shown = list(_texts_in(outputs))
        answers = [each for each in ended.unpaired if any(each[1].text.strip() == text.strip() for text in shown)]
        for call, reply in answers or ([] if self.get_scores(ended.id) else ended.unpaired[-1:]):
            score = self._scorer.info.probes[self._writer].unscored("no_context", _UNSEEN, "reread", str(reply.text))
            self._tell(call, Retrieval(call.question, []), score, self._writer)

    on_chain_end = on_tool_end = on_chain_error = on_tool_error = on_retriever_error = on_llm_error = _end  # type: ignore[assignment]

    def _start(self, run: dict[str, Any]) -> _Open:
        # A handler that is bound to a sub-chain never meets the real root, so a run with an unknown parent is one.
        opened = self._open[run["run_id"]] = _Open(run["run_id"], self._open.get(run.get("parent_run_id")))  # type: ignore[arg-type]
        if len(self._open) > self._max_runs * _OPEN_RUNS_PER_KEPT:  # an abandoned stream never ends
            self._open.popitem(last=False)
        return opened

    def _score(self, call: _Open, reply: BaseMessage) -> None:
        score = same_pass_score(self._scorer, reply)
        prompt = score and self._scorer.info.template.match([to_chat(message) for message in call.messages])
        if score and prompt:
            self._tell(call, Retrieval(prompt.question, [prompt.context]), score, "self")
        elif call.context is not None:
            score, writer = reread(self._scorer, call.question, call.context, reply, self._writer)
            self._tell(call, Retrieval(call.question, call.context), score, writer)  # type: ignore[arg-type]
        else:
            with self._lock:
                waiting = _root(call).unpaired
                waiting[:] = [*waiting[1 - self._max_runs :], (call, reply)]

    def _tell(self, call: _Open, seen: Retrieval, score: Score, writer: Writer) -> None:
        run_id = str(call.root.id)
        score = score.model_copy(update={"run_id": run_id})
        with self._lock:
            self._scores.setdefault(run_id, []).append(score)
            if len(self._scores) > self._max_runs:
                self._scores.popitem(last=False)
        self._observers.tell(seen.query, seen.passages, score, writer)


def _root(run: _Open) -> _Open:
    assert isinstance(run.root, _Open)
    return run.root


def _texts_in(value: Any, depth: int = 6) -> Iterator[str]:
    if isinstance(value, str | BaseMessage):
        yield value if isinstance(value, str) else value.text
    elif depth and isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item, depth - 1)
