"""The result of scoring one answer."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from . import display

Status = Literal["scored", "refused", "no_context", "empty_answer", "too_long", "error"]
Mode = Literal["same_pass", "reread"]
Writer = Literal["self", "other"]
#: How a probe reads an answer: as it stands, or claim by claim without its syntax.
Reads = Literal["whole", "claims"]

METADATA_KEY = "featuregap"


class Source(BaseModel):
    """Where a claim's support stands: `passages[passage][start:end]`."""

    model_config = ConfigDict(frozen=True)

    passage: int
    start: int
    end: int


class Sentence(BaseModel):
    """A claim, `answer[start:end]`, and the probability that the context does not back it."""

    model_config = ConfigDict(frozen=True)

    start: int
    end: int
    uncertainty: float = Field(ge=0, le=1)
    source: Source | None = None  # what supports it best
    doubtful: list[tuple[int, int]] = []  # the words that raised its uncertainty, as spans of the answer
    reason: str | None = None  # in words, what an exact check found: an invented address, another unit
    cited: list[int] = []  # the passages that it cites
    miscited: bool = False  # it cites something, and what it cites does not back it


class _Passages(tuple[str, ...]):
    """Passages that compare equal whatever they hold, so that a score equals its stored copy, which has none."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Passages)

    def __hash__(self) -> int:
        return 0


class Score(BaseModel):
    """How likely an answer is to be wrong. An answer that was not scored has no uncertainty and is never accepted."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    answer: str  # the text that was scored; empty in the score of a withheld answer
    uncertainty: float | None = Field(default=None, ge=0, le=1)  # the probability that it is wrong
    accepted: bool = False  # the uncertainty is below the threshold
    threshold: float  # the probe's, or a policy's
    status: Status  # scored, refused, no_context, empty_answer, too_long or error
    contributions: dict[str, float] = {}  # log-odds by signal
    mode: Mode  # same_pass if it was scored as it was written, and otherwise reread
    probe_id: str  # as `featuregap inspect` shows it
    calibrated: bool  # the probe was fitted on your rows, and is used as it was fitted
    detail: str | None = None  # why it was unscored or reread, or what else casts doubt on the score
    truncated: bool = False  # the answer hit the token limit
    draft: bool = False  # it is the LlamaIndex postprocessor's draft, and not the final answer
    sentences: list[Sentence] = []  # its claims, each with an uncertainty and its evidence
    judged: bool = False  # a judge decided, so the uncertainty is 0 or 1
    judge: str | None = None  # that judge's model
    probe_uncertainty: float | None = Field(default=None, ge=0, le=1)  # what the probe said before the judge
    run_id: str | None = None  # LangChain's top-level run, under the callback
    _passages: _Passages = PrivateAttr(_Passages())  # to draw the evidence from; never stored or sent

    @model_validator(mode="after")
    def _unscored_never_looks_safe(self) -> Self:
        if (self.status == "scored") != (self.uncertainty is not None):
            raise ValueError("an answer has an uncertainty exactly when its status is 'scored'")
        if self.accepted and self.status != "scored":
            raise ValueError("an answer that was not scored cannot be accepted")
        return self

    def with_threshold(self, threshold: float | None) -> Self:
        """Return the same score, judged by another threshold."""
        if threshold is None:
            return self
        accepted = self.uncertainty is not None and self.uncertainty < threshold
        return self.model_copy(update={"threshold": threshold, "accepted": accepted})

    def with_passages(self, passages: Iterable[str]) -> Self:
        """Return the same score, which quotes these passages when it draws itself."""
        score = self.model_copy()
        score._passages = _Passages(passages)
        return score

    def __rich__(self) -> Any:
        """`rich.print(score)` draws it in colour."""
        return display.terminal(self)

    def _repr_html_(self) -> str:
        return display.html(self)

    def as_metadata(self, shown: str | None = None) -> dict[str, Any]:
        """Return plain JSON to attach to a result whose text is `shown`. A withheld answer stays out."""
        keeps_text = self.accepted or (shown is not None and shown.strip() == self.answer.strip())
        if keeps_text:
            return self.model_dump(mode="json")
        # A span of a passage, which the reader has, would give the answer away.
        bare = [Sentence(start=claim.start, end=claim.end, uncertainty=claim.uncertainty) for claim in self.sentences]
        return self.model_copy(update={"answer": "", "sentences": bare}).model_dump(mode="json")


class ProbeLabel(BaseModel):
    """What every score says about its probe."""

    model_config = ConfigDict(frozen=True)

    probe_id: str
    threshold: float
    calibrated: bool

    def unscored(self, status: Status, detail: str, mode: Mode, answer: str = "", truncated: bool = False) -> Score:
        """Return the score of an answer that was not scored, with the reason in `detail`."""
        return Score(answer=answer, status=status, detail=detail, mode=mode, truncated=truncated, **self.model_dump())
