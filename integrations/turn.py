"""All the drafts for one question, and what the policy lets the user see of them."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from featuregap_rag import Outcome, Score
from featuregap_rag.policy import Retrieve
from featuregap_rag.release import Release
from featuregap_rag.text.answers.structured import answer_text
from featuregap_rag.text.passages import Context

from .draft import Draft, Setup
from .grounds import Grounds


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    draft: Draft  # the chosen one
    text: str  # all that the user sees
    rest: str  # of that, what was not yet released
    notice: str  # what follows the draft's own text

    @property
    def is_withheld(self) -> bool:
        return self.outcome.action == "abstain"


class Turn:
    """As a context manager, it stops all reading ahead on exit."""

    def __init__(self, setup: Setup, retrieve: Retrieve | None = None) -> None:
        self._setup, self._retrieve = setup, retrieve
        self._release: Release | None = None
        self.drafts: list[Draft] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        for draft in self.drafts:
            draft.close()

    @property
    def flows(self) -> bool:
        """Whether a stream is released by sentences. Structured answers and retries wait for the verdict."""
        return self._setup.policy.stream == "sentences" and self._setup.field is None and len(self.drafts) <= 1

    @property
    def released(self) -> str:
        return self._release.released if self._release else ""

    @property
    def has_failed(self) -> bool:
        """Whether a sentence of the draft that is being written has, so that its writer may stop."""
        return self.flows and self._release is not None and self._release.failure is not None

    def draft(self, grounds: Grounds) -> Draft:
        self.drafts.append(Draft(self._setup, grounds))
        return self.drafts[-1]

    def release(self, piece: str) -> str:
        """What may be shown now that the writer has added `piece`."""
        self._release = self._release or Release(self._setup.policy, self.drafts[0].score_so_far)
        return self._release.add(piece) if self.flows else ""

    async def arelease(self, piece: str) -> str:
        self._release = self._release or Release(self._setup.policy, self.drafts[0].ascore_so_far)
        return await self._release.aadd(piece) if self.flows else ""

    def observe(self) -> Score:
        """The first draft's score, where no policy acts on it."""
        self.drafts[0].tell(score := self.drafts[0].score())
        return score

    async def aobserve(self) -> Score:
        await asyncio.to_thread(self.drafts[0].tell, score := await self.drafts[0].ascore())
        return score

    def decide(self, context: Context = (), rewrite: Callable[[Any], Any] | None = None) -> Verdict:
        """Once the first draft is written from `context`. `rewrite(passages)` writes the next, with `draft`."""
        scores: list[Score] = []

        def answer(_question: str, passages: Context) -> Score:
            if scores and rewrite:
                rewrite(passages)
            scores.append(self._failure() or self.drafts[-1].score())
            self.drafts[-1].tell(scores[-1], len(scores) - 1)
            return scores[-1]

        return self._verdict(self._setup.policy.run(answer, *self._question_and_search(context)))

    async def adecide(self, context: Context = (), rewrite: Callable[[Any], Awaitable[Any]] | None = None) -> Verdict:
        scores: list[Score] = []

        async def answer(_question: str, passages: Context) -> Score:
            if scores and rewrite:
                await rewrite(passages)
            scores.append(self._failure() or await self.drafts[-1].ascore())
            await asyncio.to_thread(self.drafts[-1].tell, scores[-1], len(scores) - 1)  # observers may block
            return scores[-1]

        return self._verdict(await self._setup.policy.arun(answer, *self._question_and_search(context)))

    def _question_and_search(self, context: Context) -> tuple[str, Context, Retrieve | None]:
        return self.drafts[0].grounds.question, context, None if self.released else self._retrieve

    def _failure(self) -> Score | None:
        return self._release.failure if self._release and self.has_failed else None

    def _verdict(self, outcome: Outcome) -> Verdict:
        draft, released, notice = self.drafts[outcome.chosen], self.released, ""
        if outcome.action == "abstain":
            text = "\n\n".join(filter(None, [released, outcome.answer]))
        else:
            notice = f"\n\n{outcome.notice}" if outcome.notice and not self._is_structured(draft.answer) else ""
            text = answer_text(draft.answer) + notice
        rest = text[len(released) :] if text.startswith(released) else f"\n\n{text}"
        return Verdict(outcome, draft, text, rest, notice)

    def _is_structured(self, answer: Any) -> bool:
        """A notice after such a value would spoil it."""
        if self._setup.field or not isinstance(answer, str):
            return True
        try:
            return isinstance(json.loads(answer.strip().removeprefix("```json").strip("`")), dict | list)
        except (ValueError, RecursionError):
            return False
