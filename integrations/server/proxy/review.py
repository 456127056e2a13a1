"""Takes a request's answers through the guard flow, and keeps their scores for whoever asks later."""

import asyncio
import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from featuregap_rag.score import Status, Writer

from ...evidence import react
from ...recent import Recent
from ...sources import with_sources
from ...turn import Turn, Verdict
from ..bodies import Json
from ..service import Service
from .asked import Asked

ID_HEADER = "X-FeatureGap-Id"
SCORE_HEADER = "X-FeatureGap-Score"

_NO_CONTEXT = "no passages were found in the request; send them in `documents`"
_IN_HEADER = ("status", "uncertainty", "accepted", "threshold", "truncated")
_KEPT_CHARACTERS = 2**26
_SIZE_OF_A_VERDICT = 2000


class Scores:
    """The verdicts of the latest replies, by their caller and id."""

    def __init__(self) -> None:
        self._verdicts: Recent[Sequence[Verdict]] = Recent(_KEPT_CHARACTERS)

    def put(self, caller: str, reply_id: str, verdicts: Sequence[Verdict]) -> None:
        self._verdicts.put((caller, reply_id), verdicts, sum(map(_size_of, verdicts)))

    async def get(self, caller: str, reply_id: str) -> list[Json] | None:
        """Return each choice's score, once the background has made it."""
        verdicts = self._verdicts.get((caller, reply_id))
        if verdicts is None:
            return None
        scores = []
        for verdict in verdicts:
            if verdict.pending:  # shielded, since a client that leaves must not cancel the scoring
                verdict = replace(verdict, score=await asyncio.shield(asyncio.wrap_future(verdict.pending)))
            scores.append(metadata_of(verdict))
        return scores


class Review:
    """One request. As a context manager, it stops all reading ahead on exit."""

    def __init__(self, service: Service, scores: Scores, caller: str, asked: Asked, writer: Writer) -> None:
        self.asked = asked
        self.id = f"score-{uuid.uuid4().hex}"
        self._service = service
        self._scores = scores
        self._caller = caller
        self._setup = service.setup.changed(field=asked.field, writer=writer)
        if asked.is_side_task:
            self._setup = self._setup.changed(guards=False)
        self._turns: dict[int, Turn] = {}
        self._verdicts: dict[int, Verdict] = {}
        self.turn(0).drafts[0].begin(asked.evidence, reads_ahead=writer == "other")

    def __enter__(self) -> "Review":
        return self

    def __exit__(self, *error: object) -> None:
        for turn in self._turns.values():
            turn.__exit__(*error)

    @property
    def guards(self) -> bool:
        return self._setup.guards

    @property
    def flows(self) -> bool:
        """Whether a guarded stream is released sentence by sentence."""
        return self.guards and self.turn(0).flows and not (self.asked.wants_json or self.asked.uses_react)

    def turn(self, index: int) -> Turn:
        """Return the turn of the choice with this index."""
        if index not in self._turns:
            self._turns[index] = Turn(self._setup)
            self._turns[index].draft(self.asked.evidence).why_no_context = _NO_CONTEXT
        return self._turns[index]

    async def decide(self, index: int, text: str, calls_tools: bool = False, is_refusal: bool = False) -> Verdict:
        """Judge a choice. What holds no answer, such as a call of tools or the provider's refusal, goes on as it is."""
        turn = self.turn(index)
        draft = turn.drafts[0]
        is_blank = not text.strip()
        if self.asked.is_side_task:
            verdict = self._unjudged(turn, text, "no_context", "not scored, since it is no answer to a user")
        elif is_blank and is_refusal:
            verdict = self._unjudged(turn, text, "refused", "the provider refused")
        elif is_blank and draft.failure:
            verdict = self._unjudged(turn, text, "error", draft.failure)
        elif (is_blank and calls_tools) or (self.asked.uses_react and react.is_call(text)):
            verdict = self._unjudged(turn, text, "empty_answer", "the reply only calls tools")
        else:
            draft.answer = react.answer_in(text) if self.asked.uses_react else text
            with self._service.metrics.seconds.time():
                verdict = await turn.adecide()
        if verdict.outcome:
            self._service.metrics.actions.labels(verdict.outcome.action).inc()
        if self.asked.wants_json:  # the notice would spoil it, and is in the outcome
            verdict = replace(verdict, rest=verdict.rest.removesuffix(verdict.notice), notice="")
        self._keep(index, verdict)
        return verdict

    def headers(self) -> dict[str, str]:
        """Return the id to fetch the score by and, once there is one, the first choice's score in brief."""
        headers = {ID_HEADER: self.id}
        if self._verdicts:
            verdict = self._verdicts[min(self._verdicts)]
            brief: dict[str, Any] = {name: getattr(verdict.score, name) for name in _IN_HEADER}
            if verdict.outcome:
                brief["action"] = verdict.outcome.action
            headers[SCORE_HEADER] = json.dumps(brief)
        return headers

    def _unjudged(self, turn: Turn, text: str, status: Status, detail: str) -> Verdict:
        score = self._setup.unscored(text, detail, status)
        self._service.metrics.count(score)
        return Verdict(turn.drafts[0], score, text, text.removeprefix(turn.released))

    def _keep(self, index: int, verdict: Verdict) -> None:
        self._verdicts[index] = verdict
        in_order = [self._verdicts[index] for index in sorted(self._verdicts)]
        for reply_id in filter(None, (self.id, verdict.draft.response_id)):
            self._scores.put(self._caller, reply_id, in_order)


def metadata_of(verdict: Verdict) -> Json:
    """Return the score for a client, with quotes, since it cannot look a span up in passages that were found here."""
    return with_sources(verdict.metadata(), verdict.draft.evidence.passages)


def _size_of(verdict: Verdict) -> int:
    evidence = verdict.draft.evidence
    texts = [passage.page_content for passage in evidence.passages] + [turn["content"] for turn in evidence.history]
    return _SIZE_OF_A_VERDICT + sum(map(len, texts)) + 200 * len(verdict.draft.logprobs)
