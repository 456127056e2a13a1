"""What to do with a score: accept the answer, retrieve again, or abstain."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from .errors import FeatureGapError, describe
from .score import Score
from .text.passages import passages_of

#: `retrieve(question, attempt)` gives new passages; `attempt` is 1 for the first retry.
Retrieve = Callable[[str, int], Any]
Action = Literal["accept", "abstain", "pass"]


class Outcome(BaseModel):
    """`answer` is what to show. `pass` shows an unscored answer, where the policy allows that."""

    model_config = ConfigDict(frozen=True)

    action: Action
    reason: str
    answer: str
    attempts: list[Score]

    @property
    def score(self) -> Score:
        """The last attempt's."""
        return self.attempts[-1]

    def as_metadata(self) -> dict[str, Any]:
        """Plain JSON to attach to a result: the last score and the outcome, without the text of any rejected draft."""
        attempts = [score.as_metadata() for score in self.attempts[:-1]] + [self.score.as_metadata(self.answer)]
        return attempts[-1] | {"outcome": {"action": self.action, "reason": self.reason, "attempts": attempts}}


class Policy(BaseModel):
    """`threshold` overrides the probe's. `on_unscored="pass"` shows an answer that could not be scored."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    threshold: float | None = Field(default=None, ge=0, le=1)
    max_retries: int = Field(default=1, ge=0)
    abstain_message: str = "I can't answer that reliably from the documents I have."
    on_unscored: Literal["abstain", "pass"] = "abstain"

    def run(
        self, answer: Callable[[str, Any], Score], question: str, context: Any, retrieve: Retrieve | None = None
    ) -> Outcome:
        """Call `answer(question, passages)`, such as `scorer.answer`, until a score is accepted or retries run out."""
        attempts, tried = [answer(question, context)], [context]
        while (outcome := self.decide(attempts, can_retry=retrieve is not None)) is None:
            assert retrieve is not None
            try:
                context = retrieve(question, len(attempts))
                if inspect.iscoroutine(context):
                    context.close()
                    raise FeatureGapError("an async `retrieve` needs the async form of the call")
                if _was_tried(context := _kept(context), tried):
                    return self.give_up(attempts, "the passages did not change")
            except Exception as error:
                return self.give_up(attempts, f"retrieval failed: {describe(error)}")
            tried.append(context)
            attempts.append(answer(question, context))
        return outcome

    async def arun(
        self,
        answer: Callable[[str, Any], Awaitable[Score]],
        question: str,
        context: Any,
        retrieve: Retrieve | None = None,
    ) -> Outcome:
        """As `run`. `retrieve` may be async; otherwise it runs in a thread."""
        attempts, tried = [await answer(question, context)], [context]
        while (outcome := self.decide(attempts, can_retry=retrieve is not None)) is None:
            assert retrieve is not None
            try:
                context = await asyncio.to_thread(retrieve, question, len(attempts))
                if _was_tried(context := _kept(await context if inspect.isawaitable(context) else context), tried):
                    return self.give_up(attempts, "the passages did not change")
            except Exception as error:
                return self.give_up(attempts, f"retrieval failed: {describe(error)}")
            tried.append(context)
            attempts.append(await answer(question, context))
        return outcome

    def decide(self, attempts: Sequence[Score], can_retry: bool = False) -> Outcome | None:
        """The outcome of the attempts so far, or None to retrieve again."""
        scores = [score.with_threshold(self.threshold) for score in attempts]
        if scores[-1].accepted:
            return Outcome(action="accept", reason=_verdict(scores[-1]), answer=scores[-1].answer, attempts=scores)
        if not can_retry or scores[-1].status in ("too_long", "error"):  # other passages cure neither
            return self.give_up(attempts)
        if len(attempts) > self.max_retries:
            return self.give_up(attempts, "no retries are left")
        return None

    def give_up(self, attempts: Sequence[Score], why: str | None = None) -> Outcome:
        scores = [score.with_threshold(self.threshold) for score in attempts]
        reason = "; ".join(filter(None, [_verdict(scores[-1]), why]))
        # A retry that could not be scored must not let through what an earlier attempt was rejected for.
        if self.on_unscored == "pass" and scores[-1].answer and all(score.status != "scored" for score in scores):
            return Outcome(action="pass", reason=reason, answer=scores[-1].answer, attempts=scores)
        return Outcome(action="abstain", reason=reason, answer=self.abstain_message, attempts=scores)


def _verdict(score: Score) -> str:
    if score.uncertainty is None:
        return f"{score.status}: {score.detail}"
    side = "below" if score.accepted else "not below"
    return f"uncertainty {score.uncertainty:.2f} is {side} the threshold {score.threshold:.2f}"


def _kept(found: Any) -> list[Any]:
    return [found] if isinstance(found, str) else list(found or [])


def _was_tried(context: Any, tried: Sequence[Any]) -> bool:
    return set(passages_of(context)) in [set(passages_of(earlier)) for earlier in tried]
