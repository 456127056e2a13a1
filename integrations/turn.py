"""The one guard flow: all the drafts for one question, and what the policy lets the user see of them."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

from featuregap_rag import Outcome, Score
from featuregap_rag.policy import Retrieve
from featuregap_rag.release import Release
from featuregap_rag.text.answers.outline import followed_by
from featuregap_rag.text.answers.structured import answer_text
from featuregap_rag.text.answers.unfinished import addressed_text
from featuregap_rag.text.passages import Context

from .draft import Draft, Setup
from .evidence import Evidence

RETURNED_DIRECTLY = "a tool's result was returned as it is"


@dataclass(frozen=True)
class Verdict:
    draft: Draft  # the chosen one
    score: Score
    text: str  # all that the user sees
    rest: str  # of that, what was not yet released
    notice: str = ""  # what follows the draft's own text
    outcome: Outcome | None = None  # None where nothing is guarded
    pending: Future[Score] | None = None  # the score from the background, for which `score` stands in
    lacks_reasoning: bool = False  # a sentence stream shows this answer at once, without the draft's reasoning

    @property
    def is_withheld(self) -> bool:
        return self.outcome is not None and self.outcome.action == "abstain"

    @property
    def is_replaced(self) -> bool:
        """Whether the user sees other text than the draft's, so that nothing else of the draft may be kept."""
        return self.is_overruled or self.lacks_reasoning

    @property
    def is_overruled(self) -> bool:
        """Whether the policy withheld or trimmed the answer."""
        return self.outcome is not None and self.outcome.action in ("abstain", "trim")

    def metadata(self) -> dict[str, Any]:
        """Return plain JSON to attach to the result."""
        if self.outcome:
            return self.outcome.as_metadata()
        return self.score.as_metadata(self.score.answer)

    def final_score(self) -> Score:
        """Return the score, once the background has made it."""
        return self.pending.result() if self.pending else self.score


class Turn:
    """As a context manager, it stops all reading ahead on exit."""

    def __init__(self, setup: Setup, retrieve: Retrieve | None = None) -> None:
        self._setup = setup
        self._retrieve = retrieve
        self._release: Release | None = None
        self._contexts: list[Context] = []  # each draft's, as the policy knows it
        self.drafts: list[Draft] = []
        self.released = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        for draft in self.drafts:
            draft.close()

    @property
    def flows(self) -> bool:
        """Whether a stream goes on before its verdict. Under a guard, structured answers and retries wait."""
        if not self._setup.guards:
            return True
        return self._setup.policy.stream == "sentences" and self._setup.field is None and len(self.drafts) <= 1

    @property
    def has_failed(self) -> bool:
        """Whether a sentence of the draft that is being written has, so that its writer may stop."""
        return self._failure() is not None

    def draft(self, evidence: Evidence) -> Draft:
        self.drafts.append(Draft(self._setup, evidence))
        return self.drafts[-1]

    def release(self, piece: str) -> str:
        """Return what may be shown now that the writer has added `piece`."""
        if not self.flows:
            return ""
        if self._setup.guards:
            self._release = self._release or self._new_release(self.drafts[0].score_so_far)
            piece = self._release.add(piece)
        self.released += piece
        return piece

    async def arelease(self, piece: str) -> str:
        if not self.flows:
            return ""
        if self._setup.guards:
            self._release = self._release or self._new_release(self.drafts[0].ascore_so_far)
            piece = await self._release.aadd(piece)
        self.released += piece
        return piece

    def decide(self, context: Context = (), rewrite: Callable[[Any], Any] | None = None) -> Verdict:
        """Judge the first draft, written from `context`. `rewrite(passages)` writes the next, with `draft`."""
        if not self._setup.guards:
            return self.observe(self._setup.in_background)
        scores: list[Score] = []

        def answer(_question: str, passages: Context) -> Score:
            if scores and rewrite:
                self.drafts[-1].tell(scores[-1], len(scores) - 1)
                rewrite(passages)
            self._contexts.append(passages)
            scores.append(self._failure() or self.drafts[-1].score())
            return scores[-1]

        def rescore(_question: str, passages: Context, text: str) -> Score:
            draft = self._written_from(passages)
            return self._untrimmable(draft) or draft.score_text(text)

        outcome = self._setup.policy.run(answer, *self._question_and_search(context), score=rescore)
        self.drafts[-1].tell(scores[-1], len(scores) - 1, outcome.action)
        return self._verdict(outcome)

    async def adecide(self, context: Context = (), rewrite: Callable[[Any], Awaitable[Any]] | None = None) -> Verdict:
        """As `decide`. Observers may block, so they are told in a thread."""
        if not self._setup.guards:
            return await self.aobserve(self._setup.in_background)
        scores: list[Score] = []

        async def answer(_question: str, passages: Context) -> Score:
            if scores and rewrite:
                await asyncio.to_thread(self.drafts[-1].tell, scores[-1], len(scores) - 1)
                await rewrite(passages)
            self._contexts.append(passages)
            scores.append(self._failure() or await self.drafts[-1].ascore())
            return scores[-1]

        async def rescore(_question: str, passages: Context, text: str) -> Score:
            draft = self._written_from(passages)
            return self._untrimmable(draft) or await draft.ascore_text(text)

        outcome = await self._setup.policy.arun(answer, *self._question_and_search(context), score=rescore)
        await asyncio.to_thread(self.drafts[-1].tell, scores[-1], len(scores) - 1, outcome.action)
        return self._verdict(outcome)

    def observe(self, in_background: bool) -> Verdict:
        """Score the first draft, which is shown whatever its score."""
        draft = self.drafts[0]
        if in_background or not draft.is_sampled:
            return self._left_for_later()
        return self._observed(draft.tell(draft.score()))

    async def aobserve(self, in_background: bool) -> Verdict:
        draft = self.drafts[0]
        if in_background or not draft.is_sampled:
            return self._left_for_later()
        return self._observed(await asyncio.to_thread(draft.tell, await draft.ascore()))

    def _left_for_later(self) -> Verdict:
        draft = self.drafts[0]
        pending = None
        why = "not scored, since it is not in the sample"
        if draft.is_sampled:
            pending = self._setup.background.submit(lambda: draft.tell(draft.score()))
            why = "being scored in the background" if pending else "not scored, since the background queue was full"
        return self._observed(self._setup.unscored(answer_text(draft.answer), why), pending)

    def _observed(self, score: Score, pending: Future[Score] | None = None) -> Verdict:
        draft = self.drafts[0]
        text = draft.answer if isinstance(draft.answer, str) else score.answer
        return Verdict(draft, score, text, text[len(self.released) :], pending=pending)

    def _question_and_search(self, context: Context) -> tuple[str, Context, Retrieve | None]:
        return self.drafts[0].evidence.question, context, None if self.released else self._retrieve

    def _written_from(self, passages: Context) -> Draft:
        return next(draft for draft, context in zip(self.drafts, self._contexts, strict=True) if context is passages)

    def _untrimmable(self, draft: Draft) -> Score | None:
        if not self._is_structured(draft.answer):
            return None
        return self._setup.unscored("", "a structured answer is not trimmed", "error")

    def _new_release(self, score: Callable[[str], Any]) -> Release:
        return Release(self._setup.policy, score, self._setup.reasoning.expects_reasoning)

    def _failure(self) -> Score | None:
        return self._release.failure if self._release and self.flows else None

    def _verdict(self, outcome: Outcome) -> Verdict:
        draft = self.drafts[outcome.chosen]
        if self._setup.policy.stream == "sentences" and isinstance(draft.answer, str):
            self._setup.reasoning.note(draft.answer)
        notice = ""
        if outcome.action in ("abstain", "trim"):
            text = outcome.answer
        else:
            text = answer_text(draft.answer)
            if self._release and not self.released and addressed_text(text).text != text:
                return self._without_reasoning(draft, outcome)
            if outcome.notice and not self._is_structured(draft.answer):
                notice = followed_by(text, outcome.notice)[len(text) :]
            text += notice
        rest = text
        if self._release and self.released:
            if outcome.action in ("abstain", "trim") or not text.startswith(self.released):
                text = self.released + self._release.rest(outcome)
            rest = text.removeprefix(self.released)
        return Verdict(draft, outcome.score, text, rest, notice, outcome)

    def _without_reasoning(self, draft: Draft, outcome: Outcome) -> Verdict:
        """Return the verdict of a sentence stream that released nothing before its end, as with one sentence."""
        text = addressed_text(answer_text(draft.answer)).text
        if outcome.notice and not self._is_structured(text):
            text = followed_by(text, outcome.notice)
        return Verdict(draft, outcome.score, text, text, outcome=outcome, lacks_reasoning=True)

    def _is_structured(self, answer: Any) -> bool:
        """Say whether a notice after this answer would spoil it."""
        if self._setup.field or not isinstance(answer, str):
            return True
        try:
            return isinstance(json.loads(answer.strip().removeprefix("```json").strip("`")), dict | list)
        except (ValueError, RecursionError):
            return False
