"""One answer, from before its first token until its score."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from featuregap_rag import FeatureGapError, Policy, Score, Scorer, telemetry
from featuregap_rag.backends.protocol import ReadAhead
from featuregap_rag.errors import describe
from featuregap_rag.log import Observers
from featuregap_rag.score import Status, Writer
from featuregap_rag.text.logprobs import TokenLogprob

from .generation import AGAINST_KEY
from .grounds import Grounds, digest
from .writers import is_cut_off, logprobs_in


class Setup:
    """Wherever an adapter takes one of these, it means the same.

    - `policy`: what to do with an answer that is not accepted.
    - `retrieve(question, attempt)`: gives the passages for a retry, with `attempt` from 1.
    - `on_score(score)`: is called for each attempt, with its text even if that is withheld.
    - `log`: a JSON Lines file to which each attempt is appended, to label and calibrate on.
    - `writer`: `"self"` says that the scorer's model wrote the answers, where the adapter cannot see that.
    - `field`: the part of a structured answer to score, as a name or a path with dots.
    """

    def __init__(
        self,
        scorer: Scorer,
        policy: Policy | None = None,
        on_score: Callable[[Score], Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        field: str | None = None,
    ) -> None:
        if field is not None and not (isinstance(field, str) and field):
            raise FeatureGapError(f"field must be a name, or a path with dots, not {field!r}")
        self.scorer, self.policy, self.writer, self.field = scorer, policy or Policy(), writer, field
        self.observers = Observers(on_score, log)

    def unscored(self, answer: str, detail: str, status: Status = "no_context") -> Score:
        return self.policy.held(self.scorer.info.probes[self.writer].unscored(status, detail, "reread", answer))


class Draft:
    """An adapter fills it in as its framework reports: `begin`, then `add` and `note`, and at last `answer`."""

    def __init__(self, setup: Setup, grounds: Grounds) -> None:
        self._setup, self.grounds = setup, grounds
        self.answer: Any = ""  # text, or a structured value
        self.result: Any = None  # the framework's own object around the answer
        self.attached: Mapping[str, Any] | None = None  # the score that came with it from the scorer's own model
        self.why_no_context: str | None = None
        self._ahead = ReadAhead()
        self._is_local = False
        self.restart()

    @property
    def writer(self) -> Writer:
        return "self" if self._is_local or self.attached else self._setup.writer

    def begin(self, grounds: Grounds, is_local: bool = False, reads_ahead: bool = True) -> None:
        """A writer is about to start on these grounds."""
        self.close()
        self.restart()
        self.grounds, self._is_local = grounds, is_local
        if reads_ahead and grounds.passages:
            options: dict[str, Any] = {"history": grounds.history, "writer": self.writer}
            self._ahead = self._setup.scorer.read_ahead(grounds.question, grounds.passages, **options)

    def restart(self) -> None:
        """Forget what an earlier call of a model said about its reply."""
        self.pieces: list[str] = []
        self.logprobs: list[TokenLogprob] = []
        self._is_cut_off = False

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        if self._setup.field is None:
            self._ahead.add(piece)

    def note(self, reply: Any, is_whole: bool = False) -> None:
        """What the provider said with a chunk, or with the whole reply, which may repeat only the last chunk's."""
        found = logprobs_in(reply)
        self._is_cut_off |= is_cut_off(reply)
        if is_whole:
            self.logprobs = max(found, self.logprobs, key=len)
        else:
            self.logprobs += found

    def close(self) -> None:
        self._ahead.cancel()
        self._ahead = ReadAhead()

    def score(self) -> Score:
        with telemetry.silenced():
            return self._same_pass() or self._explained(self._setup.scorer.score(**self._arguments()))

    async def ascore(self) -> Score:
        with telemetry.silenced():
            return self._same_pass() or self._explained(await self._setup.scorer.ascore(**self._arguments()))

    def score_so_far(self, text: str) -> Score:
        return self._setup.scorer.score(**self._arguments(text))

    async def ascore_so_far(self, text: str) -> Score:
        return await self._setup.scorer.ascore(**self._arguments(text))

    def broken(self, error: BaseException) -> Score:
        """For the text of a stream that died, or that its reader left."""
        why = describe(error) if isinstance(error, Exception) else "its reader left"
        return self._setup.unscored("".join(self.pieces), f"the stream ended early: {why}", "error")

    def tell(self, score: Score, retries: int = 0) -> None:
        """Once for each attempt: to OpenTelemetry, the log and `on_score`, against the policy's bar."""
        grounds, held = self.grounds, self._setup.policy.held(score, retries)
        telemetry.record(held, grounds.question)
        extras: dict[str, Any] = {"history": grounds.history, "logprobs": self.logprobs, "metadata": grounds.metadata}
        self._setup.observers.tell(grounds.question, grounds.passages, held, self.writer, **extras)

    def _arguments(self, so_far: str | None = None) -> dict[str, Any]:
        logprobs = self.logprobs
        if so_far is not None:
            starts = accumulate((len(each.token) for each in logprobs), initial=0)
            logprobs = [each for each, start in zip(logprobs, starts, strict=False) if start < len(so_far)]
        return {
            "question": self.grounds.question,
            "context": self.grounds.passages,
            "answer": self.answer if so_far is None else so_far,
            "writer": self.writer,
            "history": self.grounds.history,
            "field": self._setup.field,
            "logprobs": logprobs or None,
        }

    def _same_pass(self) -> Score | None:
        """The attached score, if it is of this very text, on these very grounds, under this scorer's probe."""
        if not self.attached or self._setup.field or not isinstance(self.answer, str):
            return None
        score, (asked, passages) = Score.model_validate(self.attached), self.grounds.in_prompt
        if self.attached.get(AGAINST_KEY) != digest(asked, passages) or score.status == "no_context":
            return None
        if score.answer.strip() != self.answer.strip():
            return None
        if score.probe_id != self._setup.scorer.info.probes["self"].probe_id:
            return None
        self.grounds = replace(self.grounds, question=asked)
        return score.with_passages(passages)

    def _explained(self, score: Score) -> Score:
        """Says why the score that came with the model's own answer could not be used."""
        detail, is_cut_off = score.detail, score.truncated or self._is_cut_off
        detail = (score.status == "no_context" and self.why_no_context) or detail
        if self.attached:
            why = self.attached["detail"] if self.attached["status"] == "no_context" else None
            detail = detail or why or "the model's own score is of another text, question, context or probe"
            is_cut_off = is_cut_off or self.attached["truncated"]
        return score.model_copy(update={"detail": detail, "truncated": is_cut_off})
