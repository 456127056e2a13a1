"""Scores the answers of a chain, graph or agent that is otherwise unchanged."""

import asyncio
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from featuregap_rag import FeatureGapError, Score, Scorer
from featuregap_rag.score import Writer

from ..draft import Draft, Observing, Setup
from ..evidence.passages import squash
from ..recent import Recent
from ..sources import Sourced
from ..turn import RETURNED_DIRECTLY, Turn, Verdict
from . import calls
from .late_answers import answers_among, direct_result
from .messages import answer_of
from .pairing import Run
from .passages import Shown, documents_of, whole
from .scores import sources_among
from .tracker import Tracker

CONTEXT_KEY = "featuregap_context"
QUESTION_KEY = "featuregap_question"

_OPEN_RUNS_PER_KEPT = 16
_UNSEEN = f"no retrieved document was seen in the prompt; pass the passages as the config's metadata {CONTEXT_KEY!r}"


class FeatureGapCallback(Tracker, Observing):
    """Calls `on_score(score)` and appends to `log` for each answer, and keeps the scores of the last `max_runs` runs.

    It only observes: it changes no result and fails no run. Tag a model call `featuregap:skip` to leave it out.
    By default a streamed answer is scored in the background, and any other before its call returns.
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
        background: bool | None = None,
        sample: float = 1.0,
    ) -> None:
        self._setup = Setup(
            scorer,
            None,
            on_score,
            log,
            writer,
            field,
            guards=False,
            retrieval_tools=retrieval_tools,
            background=bool(background),
            sample=sample,
        )
        super().__init__(self._setup.rule, most_open=max_runs * _OPEN_RUNS_PER_KEPT)
        self._background = background
        self._max_runs = max_runs
        self._verdicts: Recent[list[Verdict]] = Recent(max_runs)

    def get_scores(self, run_id: UUID | str) -> list[Score]:
        """Return the scores of a top-level run, whose id is the config's `run_id`, in the order of their answers."""
        return [verdict.final_score() for verdict in list(self._verdicts.get(str(run_id)) or ())]

    def get_score(self, run_id: UUID | str) -> Score:
        """Return the score of a run's last answer. It waits for one that is being made in the background."""
        return self._last(run_id).final_score()

    def get_sources(self, run_id: UUID | str) -> list[Sourced[Document]]:
        """Return each claim of a run's last answer, with the documents that it rests on and cites."""
        verdict = self._last(run_id)
        score = verdict.final_score()
        return sources_among(score, verdict.draft.evidence.passages)

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        with self._lock:
            super().on_retriever_start(serialized, query, **run)
            opened = self._open[run["run_id"]]
            if wanted := squash(opened.query or ""):  # a reply that is searched for was no answer
                waiting = opened.root.waiting
                waiting[:] = [(call, reply) for call, reply in waiting if squash(reply.text) != wanted]

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        call = self._open.get(run["run_id"])
        if call and call.draft:
            calls.add(call.draft, token, chunk)

    @property
    def on_llm_end(self) -> Callable[..., Any]:
        # LangChain awaits a handler's coroutine, but gives its plain method a thread for as long as that takes.
        return self._on_llm_end if asyncio._get_running_loop() is None else self._aon_llm_end

    def on_llm_error(self, error: BaseException, **run: Any) -> None:  # type: ignore[override]
        call = self._end(None, **run)
        if call and call.draft:
            call.draft.close()
            if any(call.draft.pieces):
                self._mark(call.draft, call.draft.broken(error))

    def on_chain_end(self, outputs: Any, **run: Any) -> None:  # type: ignore[override]
        root = self._end(None, **run)
        if not (root and root.waiting):
            return
        has_answer = self._verdicts.get(str(root.id)) is not None
        for call, answer in answers_among(root.waiting, outputs, has_answer):
            turn = self._turn(call, answer)
            self._keep(turn.observe(self._is_for_later(turn)))
        last_draft = root.waiting[-1][0].draft
        result = direct_result(outputs)
        if result and last_draft:
            self._mark(last_draft, self._setup.unscored(result, RETURNED_DIRECTLY))

    on_chain_error = on_chain_end  # type: ignore[assignment]

    def began(self, call: Run, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]) -> None:
        assert call.evidence is not None
        evidence = replace(call.evidence, metadata=calls.config_metadata(metadata))
        if question := metadata.get(QUESTION_KEY):
            evidence = replace(evidence, question=question, asked="")
        if CONTEXT_KEY in metadata:
            given = documents_of(metadata[CONTEXT_KEY])
            shown = Shown("\0".join(call.prompt)).passages(given, evidence.question)
            evidence = replace(evidence, passages=shown if len(shown) == len(given) else whole(given))
        call.evidence = evidence
        call.draft = Draft(self._setup, evidence)
        call.draft.run_id = str(call.root.id)
        call.draft.why_no_context = _UNSEEN
        calls.begin(call.draft, self._setup.scorer, evidence, messages, metadata)

    def _on_llm_end(self, response: LLMResult, **run: Any) -> None:
        for turn in self._answers(response, run):
            self._keep(turn.observe(self._is_for_later(turn)))

    async def _aon_llm_end(self, response: LLMResult, **run: Any) -> None:
        for turn in self._answers(response, run):
            self._keep(await turn.aobserve(self._is_for_later(turn)))

    def _answers(self, response: LLMResult, run: dict[str, Any]) -> Iterator[Turn]:
        """Yield a turn for each reply that is surely an answer. The others wait for the run's output."""
        call, replies = self._replies(response, run) or (None, [])
        if not (call and call.draft):
            return
        try:
            for index, reply in enumerate(replies):
                if index:
                    call.draft.restart()
                calls.end(call.draft, self._setup.scorer, reply)
                if not reply.tool_calls and (call.draft.evidence.passages or call.parent is None):
                    yield self._turn(call, answer_of(reply))
                    continue
                with self._lock:
                    call.root.waiting[:] = [*call.root.waiting[1 - self._max_runs :], (call, reply)]
        finally:
            call.draft.close()

    def _turn(self, call: Run, answer: Any) -> Turn:
        """Return a turn with a copy of the call's draft, since one call may give several answers."""
        assert call.draft is not None
        turn = Turn(self._setup)
        turn.drafts.append(copy.copy(call.draft))
        turn.drafts[0].answer = answer
        return turn

    def _is_for_later(self, turn: Turn) -> bool:
        """Tell whether to score in the background. By default, a stream waits only if its score would be dropped."""
        if self._background is not None:
            return self._background
        draft = turn.drafts[0]
        return any(draft.pieces) and not draft.attached and not self._setup.background.is_full

    def _mark(self, draft: Draft, score: Score) -> None:
        if draft.is_sampled:
            score = draft.tell(score)
        self._keep(Verdict(draft, score, score.answer, ""))

    def _keep(self, verdict: Verdict) -> None:
        run_id = verdict.draft.run_id
        with self._lock:
            self._verdicts.put(run_id, [*(self._verdicts.get(run_id) or ()), verdict])

    def _last(self, run_id: UUID | str) -> Verdict:
        if verdicts := self._verdicts.get(str(run_id)):
            return verdicts[-1]
        raise FeatureGapError(
            f"the run {run_id} has no score: it gave no answer, or is not among the last {self._max_runs}"
        )
