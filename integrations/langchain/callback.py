"""Scores the answers of a chain, graph or agent that is otherwise unchanged."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from featuregap_rag import FeatureGapError, Score, Scorer
from featuregap_rag.score import Writer
from featuregap_rag.text.answers.structured import answer_text

from ..draft import Draft, Setup
from ..sources import Sourced
from . import calls
from .late_answers import answers_among, direct_result
from .messages import to_chat
from .pairing import Run
from .passages import Passage, Shown, documents_of, squash, whole
from .scores import pointed_passages, sources_among
from .tool_results import RETURNED_DIRECTLY, tool_names, tool_results
from .tracker import Tracker

CONTEXT_KEY, QUESTION_KEY = "featuregap_context", "featuregap_question"

_OPEN_RUNS_PER_KEPT = 16
_UNSEEN = f"no retrieved document was seen in the prompt; pass the passages as the config's metadata {CONTEXT_KEY!r}"


class FeatureGapCallback(Tracker):
    """Calls `on_score(score)` and appends to `log` for each answer, and keeps the scores of the last `max_runs` runs.

    It only observes: it changes no result and fails no run. Tag a model call `featuregap:skip` to leave it out.
    `field` names the part of a structured answer to score, and `retrieval_tools` the tools whose results are evidence.
    """

    def __init__(
        self,
        scorer: Scorer,
        on_score: Callable[[Score], Any] | None = None,
        *,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        max_runs: int = 1024,
        field: str | None = None,
        retrieval_tools: Iterable[Any] | None = None,
    ) -> None:
        super().__init__(None, max_runs * _OPEN_RUNS_PER_KEPT, tool_names(retrieval_tools))
        self._setup, self._max_runs = Setup(scorer, None, on_score, log, writer, field), max_runs
        self._scores: OrderedDict[str, list[tuple[Score, dict[int, Passage]]]] = OrderedDict()

    def get_scores(self, run_id: UUID | str) -> list[Score]:
        """The scores of a top-level run, whose id is the config's `run_id`, in the order of their answers."""
        with self._lock:
            return [score for score, _ in self._scores.get(str(run_id), [])]

    def get_score(self, run_id: UUID | str) -> Score:
        """The score of a run's last answer."""
        return self._last(run_id)[0]

    def get_sources(self, run_id: UUID | str) -> list[Sourced[Document]]:
        """Each claim of a run's last answer, with the documents that it rests on and cites."""
        return sources_among(*self._last(run_id))

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        with self._lock:
            super().on_retriever_start(serialized, query, **run)
            opened = self._open[run["run_id"]]
            if wanted := squash(opened.query or ""):  # a reply that is searched for was no answer
                waiting = opened.root.waiting
                waiting[:] = [(call, reply) for call, reply in waiting if squash(reply.text) != wanted]

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        if (call := self._open.get(run["run_id"])) and call.draft:
            calls.add(call.draft, token, chunk)

    @property
    def on_llm_end(self) -> Callable[..., Any]:
        # LangChain awaits a handler's coroutine, but gives its plain method a thread for as long as that takes.
        return self._on_llm_end if asyncio._get_running_loop() is None else self._aon_llm_end

    def on_llm_error(self, error: BaseException, **run: Any) -> None:  # type: ignore[override]
        if (call := self._end(None, **run)) and call.draft:
            call.draft.close()
            if any(call.draft.pieces):
                self._tell(call, call.draft.broken(error))

    def on_chain_end(self, outputs: Any, **run: Any) -> None:  # type: ignore[override]
        if not (root := self._end(None, **run)) or not root.waiting:
            return
        for call, answer in answers_among(root.waiting, outputs, has_answer=bool(self.get_scores(root.id))):
            assert call.draft is not None
            call.draft.answer = answer
            self._tell(call, call.draft.score() if call.draft.grounds.passages else self._unseen(call.draft))
        if result := direct_result(outputs):
            self._tell(root.waiting[-1][0], self._setup.unscored(result, RETURNED_DIRECTLY))

    on_chain_error = on_chain_end  # type: ignore[assignment]

    def began(self, call: Run, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]) -> None:
        assert call.grounds is not None
        grounds = replace(call.grounds, metadata=calls.config_metadata(metadata))
        if question := metadata.get(QUESTION_KEY):
            grounds = replace(grounds, question=question, asked="")
        if CONTEXT_KEY in metadata:
            given = documents_of(metadata[CONTEXT_KEY])
            shown = Shown("\0".join(call.prompt)).passages(given, grounds.question)
            grounds = replace(grounds, passages=shown if len(shown) == len(given) else whole(given))
        # Where no retriever was seen, the scorer's own model may still find passages in its prompt.
        infers = not (grounds.passages or tool_results(messages)) and calls.is_local(self._setup.scorer, metadata)
        if infers and (found := self._setup.scorer.info.prompt_in([to_chat(each) for each in messages])):
            grounds = replace(grounds, question=found.question, passages=[*map(Passage, found.passages)], asked="")
        call.grounds, call.draft = grounds, Draft(self._setup, grounds)
        calls.begin(call.draft, self._setup.scorer, grounds, messages, metadata)

    def _on_llm_end(self, response: LLMResult, **run: Any) -> None:
        for call, draft in self._answers(response, run):
            self._tell(call, draft.score())

    async def _aon_llm_end(self, response: LLMResult, **run: Any) -> None:
        for call, draft in self._answers(response, run):
            await asyncio.to_thread(self._tell, call, await draft.ascore())

    def _answers(self, response: LLMResult, run: dict[str, Any]) -> Iterable[tuple[Run, Draft]]:
        """Each reply that is surely an answer, in its call's draft. The others wait for the run's output."""
        call, replies = self._replies(response, run) or (None, [])
        if not (call and (draft := call.draft)):
            return
        try:
            for reply in replies:
                calls.end(draft, self._setup.scorer, reply)
                draft.answer = str(reply.text)
                if not getattr(reply, "tool_calls", None) and draft.grounds.passages:
                    yield call, draft
                else:
                    self._postpone(call, reply)
                if reply is not replies[-1]:
                    draft.restart()
        finally:
            draft.close()

    def _postpone(self, call: Run, reply: AIMessage) -> None:
        if call.parent is None and call.draft and not reply.tool_calls:
            self._tell(call, self._unseen(call.draft))
        with self._lock:
            call.root.waiting[:] = [*call.root.waiting[1 - self._max_runs :], (call, reply)]

    def _unseen(self, draft: Draft) -> Score:
        return self._setup.unscored(answer_text(draft.answer), _UNSEEN)

    def _tell(self, call: Run, score: Score) -> None:
        assert call.draft is not None
        score = score.model_copy(update={"run_id": (run_id := str(call.root.id))})
        with self._lock:
            self._scores.setdefault(run_id, []).append((score, pointed_passages(score, call.draft.grounds.passages)))
            if len(self._scores) > self._max_runs:
                self._scores.popitem(last=False)
        call.draft.tell(score)

    def _last(self, run_id: UUID | str) -> tuple[Score, dict[int, Passage]]:
        with self._lock:
            if scores := self._scores.get(str(run_id)):
                return scores[-1]
        raise FeatureGapError(
            f"the run {run_id} has no score: it gave no answer, or is not among the last {self._max_runs}"
        )
