"""One answer, from before its first token until its score."""

import copy
import os
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from featuregap_rag import FeatureGapError, Policy, Score, Scorer, telemetry
from featuregap_rag.backends.protocol import ReadAhead
from featuregap_rag.errors import describe
from featuregap_rag.log import Observers
from featuregap_rag.release import ReasoningMemory
from featuregap_rag.score import Status, Writer
from featuregap_rag.text.logprobs import TokenLogprob
from featuregap_rag.text.passages import passages_of

from . import writers
from .background import Background
from .evidence import Evidence, EvidenceRule, Passage
from .generation import AGAINST_KEY

_chance = random.SystemRandom()  # an app's seed must not decide the sample, nor the sample move the app's numbers


class Setup:
    """Wherever an adapter takes one of these, it means the same.

    - `policy`: what to do with an answer that is not accepted.
    - `retrieve(question, attempt)`: gives the passages for a retry, with `attempt` from 1.
    - `on_score(score)`: is called for each attempt, with its text even if that is withheld.
    - `log`: a JSON Lines file to which each attempt is appended, to label and calibrate on.
    - `writer`: `"self"` says that the scorer's model wrote the answers, where the adapter cannot see that.
    - `field`: the part of a structured answer to score, as a name or a path with dots.
    - `retrieval_tools`: the tools whose results are evidence; by default all.
    - `background`: scores after the app has its answer, where nothing is guarded. The adapter's `flush()` waits for
      the queue, and its `dropped` counts the answers that found it full.
    - `sample`: the share of answers to score, where nothing is guarded.
    """

    def __init__(
        self,
        scorer: Scorer,
        policy: Policy | None = None,
        on_score: Callable[[Score], Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        field: str | None = None,
        *,
        guards: bool = True,
        retrieval_tools: Iterable[Any] | None = None,
        background: bool = False,
        sample: float = 1.0,
    ) -> None:
        if field is not None and not (isinstance(field, str) and field):
            raise FeatureGapError(f"field must be a name, or a path with dots, not {field!r}")
        if not 0 <= sample <= 1:
            raise FeatureGapError(f"sample must be a share between 0 and 1, not {sample!r}")
        if guards and (background or sample < 1):
            raise FeatureGapError("a guard must score every answer before it is shown; drop `background` and `sample`")
        self.scorer = scorer
        self.policy = policy or Policy()
        self.guards = guards
        self.writer = writer
        self.field = field
        self.sample = sample
        self.in_background = background
        self.background = Background()
        self.reasoning = ReasoningMemory()
        self.rule = EvidenceRule(scorer, _tool_names(retrieval_tools))
        self.observers = Observers(on_score, log)

    def changed(self, **settings: Any) -> "Setup":
        """Return a copy with another `field` or `writer`, which shares the log and the background queue."""
        setup = copy.copy(self)
        vars(setup).update(settings)
        return setup

    def unscored(self, answer: str, detail: str, status: Status = "no_context") -> Score:
        return self.policy.held(self.scorer.info.probes[self.writer].unscored(status, detail, "reread", answer))


class Observing:
    """What an adapter that can score in the background offers."""

    _setup: Setup

    @property
    def dropped(self) -> int:
        """How many answers went unscored because the background queue was full."""
        return self._setup.background.dropped

    def flush(self) -> None:
        """Wait until the answers in the background have been scored and logged."""
        self._setup.background.flush()


class Draft:
    """An adapter fills it in as its framework reports: `begin`, then `add` and `note`, and at last `answer`."""

    def __init__(self, setup: Setup, evidence: Evidence) -> None:
        self._setup = setup
        self.evidence = evidence
        self.answer: Any = ""  # text, or a structured value
        self.result: Any = None  # the framework's own object around the answer
        self.attached: Mapping[str, Any] | None = None  # the score that came with it from the scorer's own model
        self.why_no_context: str | None = None
        self.run_id: str | None = None
        self.is_sampled = _chance.random() < setup.sample
        self._ahead = ReadAhead()
        self._is_local = False
        self.restart()

    @property
    def writer(self) -> Writer:
        return "self" if self._is_local or self.attached else self._setup.writer

    def begin(self, evidence: Evidence, is_local: bool = False, reads_ahead: bool = True) -> None:
        """Note that a writer is about to start on this evidence, and start reading it."""
        self.close()
        self.restart()
        self.evidence = evidence
        self._is_local = is_local
        is_awaited = self.is_sampled and not self._setup.in_background
        if reads_ahead and is_awaited and evidence.passages:
            options: dict[str, Any] = {"history": evidence.history, "writer": self.writer}
            self._ahead = self._setup.scorer.read_ahead(evidence.question, evidence.context, **options)

    def restart(self) -> None:
        """Forget what an earlier call of a model said about its reply."""
        self.pieces: list[str] = []
        self.logprobs: list[TokenLogprob] = []
        self.response_id: str | None = None
        self.failure: str | None = None  # why the writer did not finish
        self._is_cut_off = False

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        if self._setup.field is None:
            self._ahead.add(piece)

    def add_passages(self, passages: Iterable[Passage]) -> None:
        """Add what the provider's own tools found while it wrote."""
        passages = list(passages)
        if passages:
            self.close()
            self.evidence = self.evidence.with_passages(passages)

    def note(self, reply: Any, is_whole: bool = False) -> None:
        """Take what the provider said with a chunk, or with the whole reply, which may repeat only the last chunk's."""
        self._is_cut_off |= writers.is_cut_off(reply)
        self.failure = self.failure or writers.failure_in(reply)
        self.response_id = self.response_id or writers.id_of(reply)
        found = writers.logprobs_in(reply)
        if is_whole:
            self.logprobs = max(found, self.logprobs, key=len)
        else:
            self.logprobs += found

    def close(self) -> None:
        self._ahead.cancel()
        self._ahead = ReadAhead()

    def score(self) -> Score:
        known = self._known_score()
        if known:
            return known
        self.evidence = self.evidence.for_answer(self.answer)
        return self._explained(self._scored(self.answer, self.logprobs))

    async def ascore(self) -> Score:
        known = self._known_score()
        if known:
            return known
        self.evidence = self.evidence.for_answer(self.answer)
        return self._explained(await self._ascored(self.answer, self.logprobs))

    def score_text(self, text: str) -> Score:
        """Score what trimming left of the answer."""
        return self._scored(text, self.logprobs)

    async def ascore_text(self, text: str) -> Score:
        return await self._ascored(text, self.logprobs)

    def score_so_far(self, text: str) -> Score:
        return self._scored(text, self._logprobs_of_opening(text))

    async def ascore_so_far(self, text: str) -> Score:
        return await self._ascored(text, self._logprobs_of_opening(text))

    def broken(self, error: BaseException) -> Score:
        """Return the score for the text of a stream that died, or that its reader left."""
        why = describe(error) if isinstance(error, Exception) else "its reader left"
        return self._setup.unscored("".join(self.pieces), f"the stream ended early: {why}", "error")

    def tell(self, score: Score, retries: int = 0, action: str | None = None) -> Score:
        """Give an attempt's score to OpenTelemetry, the log and `on_score`, and return it against the policy's bar."""
        evidence = self.evidence
        score = self._setup.policy.held(score, retries)
        if self.run_id:
            score = score.model_copy(update={"run_id": self.run_id})
        telemetry.record(score, evidence.question, action, self.response_id)
        metadata = dict(evidence.metadata)
        if self.response_id:
            metadata["response_id"] = self.response_id
        extras: dict[str, Any] = {"history": evidence.history, "logprobs": self.logprobs, "metadata": metadata}
        self._setup.observers.tell(evidence.question, evidence.context, score, self.writer, **extras)
        return score

    def _scored(self, answer: Any, logprobs: list[TokenLogprob]) -> Score:
        with telemetry.silenced():
            return self._setup.scorer.score(**self._arguments(answer, logprobs))

    async def _ascored(self, answer: Any, logprobs: list[TokenLogprob]) -> Score:
        with telemetry.silenced():
            return await self._setup.scorer.ascore(**self._arguments(answer, logprobs))

    def _logprobs_of_opening(self, text: str) -> list[TokenLogprob]:
        starts = accumulate((len(token.token) for token in self.logprobs), initial=0)
        return [token for token, start in zip(self.logprobs, starts, strict=False) if start < len(text)]

    def _arguments(self, answer: Any, logprobs: list[TokenLogprob]) -> dict[str, Any]:
        return {
            "question": self.evidence.question,
            "context": self.evidence.for_answer(answer).context,
            "answer": answer,
            "writer": self.writer,
            "history": self.evidence.history,
            "field": self._setup.field,
            "logprobs": logprobs or None,
        }

    def _known_score(self) -> Score | None:
        """Return the score of an answer that failed or was scored as it was written, which needs no reread."""
        if self.failure:
            text = self.answer if isinstance(self.answer, str) else ""
            return self._setup.unscored(text, self.failure, "error").model_copy(update={"truncated": bool(text)})
        return self._same_pass()

    def _same_pass(self) -> Score | None:
        """Return the attached score, if it is of this very text, on this very evidence, under this scorer's probe."""
        if not self.attached or self._setup.field or not isinstance(self.answer, str):
            return None
        score = Score.model_validate(self.attached)
        if self.attached.get(AGAINST_KEY) != self.evidence.digest or score.status == "no_context":
            return None
        if score.answer.strip() != self.answer.strip():
            return None
        if score.probe_id != self._setup.scorer.info.probes["self"].probe_id:
            return None
        if self.evidence.facts and not self._setup.policy.held(score).accepted:  # that pass did not count them
            return None
        self.evidence = replace(self.evidence, question=self.evidence.in_prompt[0], facts="")
        return score.with_passages(passages_of(self.evidence.passages))

    def _explained(self, score: Score) -> Score:
        """Add why there was no context, or why the score that came with the model's own answer could not be used."""
        detail = score.detail
        is_cut_off = score.truncated or self._is_cut_off
        if score.status == "no_context" and self.why_no_context:
            detail = self.why_no_context
        if self.attached:
            why = self.attached["detail"] if self.attached["status"] == "no_context" else None
            detail = detail or why or "the model's own score is of another text, question, context or probe"
            is_cut_off = is_cut_off or self.attached["truncated"]
        return score.model_copy(update={"detail": detail, "truncated": is_cut_off})


def _tool_names(tools: Iterable[Any] | None) -> set[str] | None:
    """Return the names of tools, functions or names, or of a single one."""
    if tools is None:
        return None
    is_one = isinstance(tools, str) or callable(tools) or hasattr(tools, "name")
    names = set()
    for tool in [tools] if is_one else tools:
        holders = (tool, getattr(tool, "metadata", None))  # LangChain's and LlamaIndex's
        name = next(filter(None, (getattr(holder, "name", None) for holder in holders)), None)
        names.add(str(name or getattr(tool, "__name__", tool)))
    return names
