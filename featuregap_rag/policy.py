"""What to do with a score: accept the answer, retrieve again, flag it, or abstain."""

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
Action = Literal["accept", "abstain", "pass", "flag"]


class Outcome(BaseModel):
    """What a policy decided. The action `pass` shows an unscored answer, and `flag` a rejected one with a notice."""

    model_config = ConfigDict(frozen=True)

    action: Action  # accept, abstain, pass or flag
    reason: str  # in words, for a log
    answer: str  # the chosen attempt's, or the policy's `abstain_message`
    attempts: list[Score]  # each against its own bar, and with its text even if that is withheld
    notice: str = ""  # goes with a flagged answer
    chosen: int = -1  # among the attempts: the last, or the least uncertain of those that could be flagged

    @property
    def score(self) -> Score:
        """The chosen attempt's score."""
        return self.attempts[self.chosen]

    @property
    def shown(self) -> str:
        """The answer, and after it any notice."""
        return "\n\n".join(filter(None, [self.answer, self.notice]))

    def as_metadata(self) -> dict[str, Any]:
        """Plain JSON to attach to a result: the score and the outcome, without the text of any withheld draft."""
        attempts = [score.as_metadata(self.answer if score is self.score else None) for score in self.attempts]
        outcome = {"action": self.action, "reason": self.reason, "attempts": attempts}
        return attempts[self.chosen] | {"outcome": outcome | ({"notice": self.notice} if self.notice else {})}


class Policy(BaseModel):
    """What to do with a score.

    `threshold` overrides the probe's. Each retry is one more chance for a wrong answer to pass, so the first retry
    must be below half of it, the second below a third, unless `retry_threshold` is set. `on_rejected="flag"` shows
    a rejected answer with `flag_notice`, and a refusal as it was written; `on_unscored="pass"` shows any answer that
    could not be scored.
    `stream="sentences"` releases a guarded stream sentence by sentence, and never retries once it has.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    threshold: float | None = Field(default=None, ge=0, le=1)
    max_retries: int = Field(default=1, ge=0)
    abstain_message: str = "I can't answer that reliably from the documents I have."
    on_unscored: Literal["abstain", "pass"] = "abstain"
    on_rejected: Literal["abstain", "flag"] = "abstain"
    flag_notice: str = "This answer may not be backed by the documents. Please check it."
    retry_threshold: float | None = Field(default=None, ge=0, le=1)
    stream: Literal["buffer", "sentences"] = "buffer"

    def held(self, score: Score, retries: int = 0) -> Score:
        """The score against this policy's bar for a first attempt, or for one after so many retries."""
        first = score.threshold if self.threshold is None else self.threshold
        stated = self.retry_threshold if retries else first
        return score.with_threshold(first / (retries + 1) if stated is None else stated)

    def run(
        self, answer: Callable[[str, Any], Score], question: str, context: Any, retrieve: Retrieve | None = None
    ) -> Outcome:
        """Call `answer(question, passages)`, such as `scorer.answer`, until a score is accepted or retries run out.

        `retrieve(question, attempt)` gives a retry's passages, with `attempt` from 1. Without it there is no retry.
        """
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
        scores = [self.held(score, retries) for retries, score in enumerate(attempts)]
        if scores[-1].accepted:
            return Outcome(action="accept", reason=_verdict(scores[-1]), answer=scores[-1].answer, attempts=scores)
        if not can_retry or scores[-1].status in ("too_long", "error"):  # other passages cure neither
            return self.give_up(attempts)
        if len(attempts) > self.max_retries:
            return self.give_up(attempts, "no retries are left")
        return None

    def give_up(self, attempts: Sequence[Score], why: str | None = None) -> Outcome:
        """The outcome where no attempt was accepted and none will follow. `why` is added to its reason."""
        scores = [self.held(score, retries) for retries, score in enumerate(attempts)]
        reason = "; ".join(filter(None, [_verdict(scores[-1]), why]))
        # A retry that could not be scored must not let through what an earlier attempt was rejected for.
        may_pass = self.on_unscored == "pass" or (self.on_rejected == "flag" and scores[-1].status == "refused")
        if may_pass and scores[-1].answer and all(score.status != "scored" for score in scores):
            return Outcome(action="pass", reason=reason, answer=scores[-1].answer, attempts=scores)
        rejected = [(score.uncertainty, at) for at, score in enumerate(scores) if score.uncertainty is not None]
        if self.on_rejected == "flag" and rejected:
            chosen = min(rejected)[1]
            shown = {"answer": scores[chosen].answer, "notice": self.flag_notice, "chosen": chosen}
            reason = "; ".join(filter(None, [_verdict(scores[chosen]), why]))
            return Outcome.model_validate({"action": "flag", "reason": reason, "attempts": scores, **shown})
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
