"""What to do with a score: accept the answer, retrieve again, trim it, flag it, or abstain."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from .errors import FeatureGapError, describe
from .score import Score
from .text.answers.outline import followed_by
from .text.answers.trimming import CannotTrim, without_claims
from .text.passages import passages_of

#: `retrieve(question, attempt)` gives new passages; `attempt` is 1 for the first retry.
Retrieve = Callable[[str, int], Any]
Action = Literal["accept", "abstain", "pass", "flag", "trim"]


class Outcome(BaseModel):
    """What a policy decided.

    The action `pass` shows an answer that was not scored, `flag` a rejected one with a notice, and `trim` what is left
    of a rejected one.
    """

    model_config = ConfigDict(frozen=True)

    action: Action  # accept, abstain, pass, flag or trim
    reason: str  # in words, for a log; it quotes no answer
    answer: str  # the chosen attempt's, what is left of it, or the policy's `abstain_message`
    attempts: list[Score]  # each against its own bar, and with its text even if that is withheld
    notice: str = ""  # goes with a flagged answer
    chosen: int = -1  # the attempt that is shown, flagged or trimmed; otherwise the last
    trimmed: Score | None = None  # of what is left, where the action is `trim`

    @property
    def score(self) -> Score:
        """The score of the chosen attempt, or of what is left of it."""
        return self.trimmed or self.attempts[self.chosen]

    @property
    def shown(self) -> str:
        """The answer, and after it any notice."""
        return followed_by(self.answer, self.notice)

    def as_metadata(self) -> dict[str, Any]:
        """Plain JSON to attach to a result: the score and the outcome, without the text of any withheld draft."""
        attempts = [score.as_metadata(self.answer if score is self.score else None) for score in self.attempts]
        outcome = {"action": self.action, "reason": self.reason, "attempts": attempts}
        if self.notice:
            outcome["notice"] = self.notice
        return self.score.as_metadata(self.answer) | {"outcome": outcome}


class Policy(BaseModel):
    """What to do with a score.

    `threshold` overrides the probe's. Each retry is one more chance for a wrong answer to pass, so the first retry
    must be below half of it, the second below a third, unless `retry_threshold` is set.

    Once no retry is left, `on_rejected="flag"` shows a rejected answer with `flag_notice`, and `"trim"` shows it
    without its rejected claims, if the rest is accepted. A reply that claims nothing, such as a greeting or a refusal,
    is shown unless `on_refused="abstain"`. `on_unscored="pass"` shows any other answer that could not be scored.
    `stream="sentences"` releases a guarded stream sentence by sentence, and never retries once it has.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    threshold: float | None = Field(default=None, ge=0, le=1)
    max_retries: int = Field(default=1, ge=0)
    abstain_message: str = "I can't answer that reliably from the documents I have."
    on_unscored: Literal["abstain", "pass"] = "abstain"
    on_refused: Literal["pass", "abstain"] = "pass"
    on_rejected: Literal["abstain", "flag", "trim"] = "abstain"
    flag_notice: str = "This answer may not be backed by the documents. Please check it."
    retry_threshold: float | None = Field(default=None, ge=0, le=1)
    stream: Literal["buffer", "sentences"] = "buffer"

    def held(self, score: Score, retries: int = 0) -> Score:
        """Return the score against this policy's bar for a first attempt, or for one after so many retries."""
        if retries and self.retry_threshold is not None:
            return score.with_threshold(self.retry_threshold)
        first = score.threshold if self.threshold is None else self.threshold
        return score.with_threshold(first / (retries + 1))

    def run(
        self,
        answer: Callable[[str, Any], Score],
        question: str,
        context: Any,
        retrieve: Retrieve | None = None,
        *,
        score: Callable[[str, Any, str], Score] | None = None,
    ) -> Outcome:
        """Call `answer(question, passages)`, such as `scorer.answer`, until a score is accepted or retries run out.

        `retrieve(question, attempt)` gives a retry's passages, with `attempt` from 1. Without it there is no retry.
        `score(question, passages, text)` scores what trimming leaves; with `scorer.answer`, it is that scorer's.
        """
        rescore = score or self._rescorer(answer, "score")
        tried = [context]
        attempts = [answer(question, context)]
        outcome = self.decide(attempts, can_retry=retrieve is not None)
        while outcome is None:
            try:
                tried.append(_new_passages(_retrieved(retrieve, question, len(attempts)), tried))
            except Exception as error:
                outcome = self.give_up(attempts, _why_no_retry(error))
            else:
                attempts.append(answer(question, tried[-1]))
                outcome = self.decide(attempts, can_retry=True)
        return self.trim(outcome, lambda text, attempt: rescore(question, tried[attempt], text), question)

    async def arun(
        self,
        answer: Callable[[str, Any], Awaitable[Score]],
        question: str,
        context: Any,
        retrieve: Retrieve | None = None,
        *,
        score: Callable[[str, Any, str], Awaitable[Score]] | None = None,
    ) -> Outcome:
        """As `run`. `retrieve` may be async; otherwise it runs in a thread."""
        rescore = score or self._rescorer(answer, "ascore")
        tried = [context]
        attempts = [await answer(question, context)]
        outcome = self.decide(attempts, can_retry=retrieve is not None)
        while outcome is None:
            try:
                tried.append(_new_passages(await _aretrieved(retrieve, question, len(attempts)), tried))
            except Exception as error:
                outcome = self.give_up(attempts, _why_no_retry(error))
            else:
                attempts.append(await answer(question, tried[-1]))
                outcome = self.decide(attempts, can_retry=True)
        return await self.atrim(outcome, lambda text, attempt: rescore(question, tried[attempt], text), question)

    def decide(self, attempts: Sequence[Score], can_retry: bool = False) -> Outcome | None:
        """Return the outcome of the attempts so far, or None to retrieve again. To trim, pass it to `trim`."""
        scores = self._all_held(attempts)
        if scores[-1].accepted:
            return Outcome(action="accept", reason=_verdict(scores[-1]), answer=scores[-1].answer, attempts=scores)
        if not can_retry or scores[-1].status in ("too_long", "error"):  # other passages cure neither
            return self.give_up(attempts)
        if len(attempts) > self.max_retries:
            return self.give_up(attempts, "no retries are left")
        return None

    def give_up(self, attempts: Sequence[Score], why: str | None = None) -> Outcome:
        """Return the outcome where no attempt was accepted and none will follow. `why` is added to its reason."""
        scores = self._all_held(attempts)
        last = scores[-1]
        was_scored = any(score.status == "scored" for score in scores)
        refusals = [index for index, score in enumerate(scores) if score.status == "refused"]
        if self.on_rejected == "flag" and was_scored:
            return _showing("flag", scores, _least_uncertain(scores), why, self.flag_notice)
        # A retry that could not be scored must not let through what an earlier attempt was rejected for.
        if self.on_unscored == "pass" and last.answer and last.status != "refused" and not was_scored:
            return _showing("pass", scores, -1, why)
        if self.on_refused == "pass" and refusals:
            return _showing("pass", scores, refusals[-1], why)
        return Outcome(action="abstain", reason=_reason(last, why), answer=self.abstain_message, attempts=scores)

    def trim(self, outcome: Outcome, score: Callable[[str, int], Score], question: str = "") -> Outcome:
        """Return the outcome after trimming, if this policy trims and no attempt was accepted; otherwise as it is.

        `score(text, attempt)` scores what is left of the least uncertain attempt, whose index is `attempt`.
        """
        if not self._trims(outcome):
            return outcome
        chosen = _least_uncertain(outcome.attempts)
        try:
            left = _what_is_left(outcome.attempts[chosen], question)
            return _trimmed(outcome.attempts, chosen, score(left, chosen))
        except CannotTrim as error:
            return _not_trimmed(outcome, error)

    async def atrim(
        self, outcome: Outcome, score: Callable[[str, int], Awaitable[Score]], question: str = ""
    ) -> Outcome:
        """As `trim`, for a `score` that is async."""
        if not self._trims(outcome):
            return outcome
        chosen = _least_uncertain(outcome.attempts)
        try:
            left = _what_is_left(outcome.attempts[chosen], question)
            return _trimmed(outcome.attempts, chosen, await score(left, chosen))
        except CannotTrim as error:
            return _not_trimmed(outcome, error)

    def _all_held(self, attempts: Sequence[Score]) -> list[Score]:
        return [self.held(score, retries) for retries, score in enumerate(attempts)]

    def _trims(self, outcome: Outcome) -> bool:
        was_scored = any(score.status == "scored" for score in outcome.attempts)
        return self.on_rejected == "trim" and outcome.action in ("abstain", "pass") and was_scored

    def _rescorer(self, answer: Callable[..., Any], method: str) -> Any:
        """Return that method of the scorer whose method `answer` is, which may be wrapped in `partial`."""
        function = answer.func if isinstance(answer, partial) else answer
        rescore = getattr(getattr(function, "__self__", None), method, None)
        if rescore is None and self.on_rejected == "trim":
            raise FeatureGapError(f'on_rejected="trim" must score what is left: pass score=scorer.{method}')
        return rescore


def _showing(action: Action, scores: list[Score], chosen: int, why: str | None, notice: str = "") -> Outcome:
    score = scores[chosen]
    reason = _reason(score, why)
    return Outcome(action=action, reason=reason, answer=score.answer, attempts=scores, chosen=chosen, notice=notice)


def _least_uncertain(scores: Sequence[Score]) -> int:
    return min((score.uncertainty, index) for index, score in enumerate(scores) if score.uncertainty is not None)[1]


def _what_is_left(score: Score, question: str) -> str:
    kept = [(claim.start, claim.end) for claim in score.sentences if claim.uncertainty < score.threshold]
    rejected = [(claim.start, claim.end) for claim in score.sentences if claim.uncertainty >= score.threshold]
    if not rejected:
        raise CannotTrim("no single claim is rejected")
    return without_claims(score.answer, kept, rejected, question)


def _trimmed(attempts: list[Score], chosen: int, left: Score) -> Outcome:
    whole = attempts[chosen]
    left = left.with_threshold(whole.threshold)
    if not left.accepted:
        raise CannotTrim(f"of what is left, {_verdict(left)}")
    reason = f"{_verdict(whole)}; of what is left, {_verdict(left)}"
    return Outcome(action="trim", reason=reason, answer=left.answer, attempts=attempts, chosen=chosen, trimmed=left)


def _not_trimmed(outcome: Outcome, error: CannotTrim) -> Outcome:
    return outcome.model_copy(update={"reason": f"{outcome.reason}; not trimmed: {error}"})


def _reason(score: Score, why: str | None) -> str:
    return f"{_verdict(score)}; {why}" if why else _verdict(score)


def _verdict(score: Score) -> str:
    if score.uncertainty is None:
        return f"{score.status}: {score.detail}"
    if score.judged:
        return "the judge accepted it" if score.accepted else f"the judge rejected it{_culprit(score)}"
    if score.accepted:
        return f"uncertainty {score.uncertainty:.2f} is below the threshold {score.threshold:.2f}"
    return f"uncertainty {score.uncertainty:.2f} is not below the threshold {score.threshold:.2f}{_culprit(score)}"


def _culprit(score: Score) -> str:
    """Return the words that say what a rejected answer is rejected for."""
    uncertainties = [claim.uncertainty for claim in score.sentences]
    if not uncertainties:
        return ""
    worst = max(uncertainties)
    if worst < score.threshold and (score.judged or score.contributions.get("unanswered", 0) > 0):
        return ", as the answer misses the question"
    return f", and claim {uncertainties.index(worst) + 1} of {len(uncertainties)} is the most doubtful"


class _SamePassages(Exception):
    pass


def _retrieved(retrieve: Any, question: str, attempt: int) -> Any:
    found = retrieve(question, attempt)
    if inspect.iscoroutine(found):
        found.close()
        raise FeatureGapError("an async `retrieve` needs the async form of the call")
    return found


async def _aretrieved(retrieve: Any, question: str, attempt: int) -> Any:
    found = await asyncio.to_thread(retrieve, question, attempt)
    return await found if inspect.isawaitable(found) else found


def _new_passages(found: Any, tried: Sequence[Any]) -> list[Any]:
    context = [found] if isinstance(found, str) else list(found or [])
    if set(passages_of(context)) in [set(passages_of(earlier)) for earlier in tried]:
        raise _SamePassages
    return context


def _why_no_retry(error: Exception) -> str:
    if isinstance(error, _SamePassages):
        return "the passages did not change"
    return f"retrieval failed: {describe(error)}"
