"""From rows to graded readings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featuregap_rag.engine.task import Result
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.score import Writer
from featuregap_rag.signals import claims
from featuregap_rag.signals.reading import PERPLEXITY, SIGNALS, Reading, mean_state_names
from featuregap_rag.text.passages import join_passages

from ..data.rows import Row
from ..graders import Grader, Verdict
from ..progress import progress_bar
from .cache import open_cache
from .extraction import extract
from .framing import Framing
from .reader import Reader

_MIN_GROUPS = 10


@dataclass(frozen=True)
class Example:
    row: Row
    answer: str
    wrong: bool
    reading: Reading
    truncated: bool = False

    @property
    def context(self) -> str:
        return join_passages(self.row.context)

    @property
    def key(self) -> str:
        return digest([self.row.question, self.context, self.answer])


@dataclass(frozen=True)
class Refusal:
    row: Row
    answer: str

    @property
    def is_right(self) -> bool:
        """The context holds no answer, or the row's label says so."""
        return self.row.references == [] or not self.row.context or bool(self.row.correct)


def writer_of(rows: Sequence[Row], stated: Writer | None) -> Writer:
    """Whose answers these are. A given answer is another writer's unless the user or the log says otherwise."""
    writers = Counter("self" if row.answer is None else stated or row.writer or "other" for row in rows)
    if len(writers) > 1 or (stated == "other" and writers["self"]):
        raise FeatureGapError(
            f"the model would write, or wrote, {writers['self']} of the answers and another writer {writers['other']}, "
            "but a probe is for one kind; fill in the missing answers, or add --writer self if the model wrote them all"
        )
    return "self" if writers["self"] else "other"


def read_answers(
    rows: Sequence[Row], reader: Reader, framing: Framing, sources: tuple[str, ...] | None = None
) -> list[Result]:
    """Without `sources`, all that any fit may want."""
    if sources is None:
        by_token = () if framing.checker else claims.SOURCES
        sources = (*SIGNALS, PERPLEXITY, *by_token, *mean_state_names(reader.facts.depth))
    results = extract(reader, [framing.task(row, sources) for row in rows], "Reading answers")
    if results and all(each.status == "error" for each in results):
        raise FeatureGapError(f"the model failed on every row: {results[0].detail}")
    return results


def make_examples(
    rows: Sequence[Row], reader: Reader, framing: Framing, grader: Grader, sources: tuple[str, ...] | None = None
) -> tuple[list[Example], dict[str, int]]:
    """The graded attempts, in an order that ignores the file's, and how many rows were left out for what reason."""
    return grade_answers(rows, read_answers(rows, reader, framing, sources), grader)[:2]


def grade_answers(
    rows: Sequence[Row], results: Sequence[Result], grader: Grader
) -> tuple[list[Example], dict[str, int], list[Refusal]]:
    """As `make_examples`, with the refusals among those left out."""
    pairs = list(zip(rows, results, strict=True))
    read, unread = [pair for pair in pairs if pair[1].reading], [pair for pair in pairs if not pair[1].reading]
    refusals = [Refusal(row, each.answer) for row, each in unread if each.status == "refused"]
    left_out = Counter("not_attempted" if each.status == "refused" else each.status for _, each in unread)
    examples = []
    for (row, each), verdict in zip(read, _grade(read, grader), strict=True):
        if verdict is Verdict.NOT_ATTEMPTED:
            left_out["not_attempted"] += 1
            refusals.append(Refusal(row, each.answer))
        else:
            examples.append(Example(row, each.answer, verdict is Verdict.WRONG, each.reading, each.truncated))
    return sorted(examples, key=lambda each: each.key), dict(left_out), refusals


def _grade(read: Sequence[tuple[Row, Result]], grader: Grader) -> list[Verdict]:
    verdicts = []
    costly = sum(row.correct is None for row, _ in read) if grader.is_costly else 0
    with open_cache() as cache, progress_bar("Grading", costly) as advance:
        for row, each in read:
            if row.correct is not None:
                verdicts.append(Verdict.of(row.correct))
                continue
            key = digest([grader.name, grader.source, row.question, each.answer, row.references])
            stored = cache.get(key) if grader.is_costly else None
            verdicts.append(
                Verdict(stored.decode()) if stored else grader.grade(row.question, each.answer, row.references or [])
            )
            if grader.is_costly and not stored:
                cache.put({key: verdicts[-1].encode()})
            advance(1)
    return verdicts


def readings_of(examples: Sequence[Example]) -> list[Reading]:
    return [each.reading for each in examples]


def wrong_of(examples: Sequence[Example]) -> np.ndarray:
    return np.array([each.wrong for each in examples], bool)


def groups_of(examples: Sequence[Example], strictly: bool = False) -> np.ndarray:
    """What must stay together in folds and resamples: a `group` or, where those are absent or too few, a context.

    With `strictly`, named groups hold however few they are.
    """
    contexts = [digest(each.context) for each in examples]
    named = [each.row.group or context for each, context in zip(examples, contexts, strict=True)]
    if strictly and any(each.row.group for each in examples):
        return np.array(named)
    questions = [digest(each.row.question) for each in examples]
    enough = (groups for groups in (named, contexts, questions) if len(set(groups)) >= _MIN_GROUPS)
    return np.array(next(enough, np.arange(len(examples)).astype(str)))
