"""The backend of `Scorer.with_judge`: another backend's scores, with a judge's verdict where the probe is unsure."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing

from ..errors import FeatureGapError, describe
from ..score import Score, Sentence
from ..text.answers.claims import split_claims
from ..text.answers.paired_marks import with_paired_marks
from ..text.prompts.history import history_of
from .judge import Case, Judge, Opinion
from .judge_band import AWAITS_JUDGE, Band
from .protocol import Backend, ChatRequest, ReadAhead, Reply, Request, ScorerInfo

_CALLS_AT_ONCE = 8  # for one batch

_logger = logging.getLogger("featuregap_rag")


class JudgedBackend(Backend):
    def __init__(self, backend: Backend, judge: Judge, band: Band, threshold: float | None, timeout: float) -> None:
        self._backend: Backend = backend._backend if isinstance(backend, JudgedBackend) else backend
        self._judge = judge
        self._band = band
        self._threshold = threshold
        self._timeout = timeout

    @property
    def info(self) -> ScorerInfo:
        return self._backend.info

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        return self._judged(requests, self._backend.run(requests))

    async def arun(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        return await self._ajudged(requests, await self._backend.arun(requests))

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        for event in self._backend.stream(request):
            yield self._judged([request], [event])[0] if isinstance(event, Reply) else event

    async def astream(self, request: Request | ChatRequest) -> AsyncGenerator[str | Reply, None]:
        async with aclosing(self._backend.astream(request)) as events:
            async for event in events:
                yield (await self._ajudged([request], [event]))[0] if isinstance(event, Reply) else event

    def read_ahead(self, request: Request) -> ReadAhead:
        return self._backend.read_ahead(request)

    def _judged(self, requests: Sequence[Request | ChatRequest], replies: list[Reply]) -> list[Reply]:
        scores, cases = self._sorted_out(requests, replies)
        threads = ThreadPoolExecutor(_CALLS_AT_ONCE)
        try:
            calls = {index: threads.submit(self._judge.ask, case) for index, case in cases.items()}
            for index, call in calls.items():
                scores[index] = self._after(call, scores[index], cases[index])
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        return _with_scores(replies, scores)

    def _after(self, call: Future[Opinion], score: Score, case: Case) -> Score:
        try:
            return _overruled(score, case, call.result(self._timeout), self._judge.model)
        except Exception as error:
            return self._standing(score, error)

    async def _ajudged(self, requests: Sequence[Request | ChatRequest], replies: list[Reply]) -> list[Reply]:
        scores, cases = self._sorted_out(requests, replies)
        places = asyncio.Semaphore(_CALLS_AT_ONCE)

        async def ask(index: int, case: Case) -> None:
            try:
                async with places, asyncio.timeout(self._timeout):
                    opinion = await self._judge.aask(case)
                scores[index] = _overruled(scores[index], case, opinion, self._judge.model)
            except Exception as error:
                scores[index] = self._standing(scores[index], error)

        await asyncio.gather(*(ask(index, case) for index, case in cases.items()))
        return _with_scores(replies, scores)

    def _sorted_out(
        self, requests: Sequence[Request | ChatRequest], replies: list[Reply]
    ) -> tuple[list[Score], dict[int, Case]]:
        """Return the scores, and by their index the cases to ask about."""
        scores = [reply.score.with_threshold(self._threshold) for reply in replies]
        cases = {}
        for index, (request, score) in enumerate(zip(requests, scores, strict=True)):
            if score.uncertainty is None or score.judged:
                continue
            if isinstance(request, Request) and request.unfinished:
                worst = max((claim.uncertainty for claim in score.sentences), default=score.uncertainty)
                if self._band.peek(worst, score.threshold) == "ask":
                    scores[index] = score.model_copy(update={"detail": AWAITS_JUDGE})
                continue
            turn = self._band.take(score.uncertainty, score.threshold)
            if turn == "ask":
                try:
                    cases[index] = self._case(request, score)
                except FeatureGapError as error:
                    scores[index] = self._standing(score, error)
            elif turn == "over_cap":
                why = f"the judge is over its cap of {100 * self._band.share:g}% of answers"
                scores[index] = _noted(score, f"{why}, so the probe's verdict stands")
        return scores, cases

    def _case(self, request: Request | ChatRequest, score: Score) -> Case:
        if isinstance(request, Request):
            question = request.question
            passages = request.context
            history = request.history
        else:
            messages = [message.model_dump() for message in request.messages]
            prompt = self.info.prompt_in(messages, request.question, request.context)
            if prompt is None:
                raise FeatureGapError("no question and passages were found in the messages")
            question = prompt.question
            passages = list(prompt.passages)
            history = history_of(messages[: prompt.asked_at.message])
        claims = [(claim.start, claim.end) for claim in score.sentences]
        if not claims:
            claims = with_paired_marks(score.answer, split_claims(score.answer, question).spans)
        return Case(question, passages, score.answer, claims, history)

    def _standing(self, score: Score, error: Exception) -> Score:
        """A server's error may quote the answer, and `detail` travels with a withheld one. So only the log has it."""
        is_late = isinstance(error, TimeoutError)
        what = f"timed out after {self._timeout:g} s" if is_late else "failed"
        cause = str(error) if isinstance(error, FeatureGapError) else describe(error)
        _logger.warning("the judge %s %s: %s", self._judge.model, what, cause)
        return _noted(score, f"the judge {what}, so the probe's verdict stands")


def _overruled(score: Score, case: Case, opinion: Opinion, model: str) -> Score:
    """A judge gives a verdict and no probability, so every uncertainty becomes 0 or 1, which any threshold respects."""
    claims = score.sentences or [Sentence(start=start, end=end, uncertainty=0) for start, end in case.claims]
    reasons = dict(opinion.reasons)
    if opinion.verdict == "wrong" and not reasons:
        reasons = dict.fromkeys(range(len(claims)), "the judge found the answer wrong, and named no claim")
    sentences = []
    for index, claim in enumerate(claims):
        if index in reasons:
            sentences.append(claim.model_copy(update={"uncertainty": 1.0, "reason": reasons[index] or None}))
        else:
            sentences.append(claim.model_copy(update={"uncertainty": 0.0, "reason": None, "doubtful": []}))
    verdict = {
        "uncertainty": 0.0 if opinion.is_right else 1.0,
        "sentences": sentences,
        "judged": True,
        "judge": model,
        "probe_uncertainty": score.uncertainty,
    }
    said = "that it misses the question" if opinion.verdict == "unanswered" else f"it {opinion.verdict}"
    return _noted(score.model_copy(update=verdict).with_threshold(score.threshold), f"the judge found {said}")


def _noted(score: Score, note: str) -> Score:
    return score.model_copy(update={"detail": f"{score.detail}; {note}" if score.detail else note})


def _with_scores(replies: list[Reply], scores: list[Score]) -> list[Reply]:
    return [reply.model_copy(update={"score": score}) for reply, score in zip(replies, scores, strict=True)]
