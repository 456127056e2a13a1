"""From rows to graded readings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from .cache import Cache, open_cache
from .extraction import extract
from .framing import Framing
from .reader import Reader

_MIN_GROUPS = 10


@dataclass(frozen=True)
class Example:
    """An answer that was read and graded."""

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
        """A digest of its question, context and answer."""
        return digest([self.row.question, self.context, self.answer])


@dataclass(frozen=True)
class Refusal:
    """A reply that does not attempt an answer."""

    row: Row
    answer: str

    @property
    def is_right(self) -> bool:
        """Whether it was right to refuse: the context holds no answer, or the row's label says so."""
        return self.row.references == [] or not self.row.context or bool(self.row.correct)


def writer_of(rows: Sequence[Row], stated: Writer | None) -> Writer:
    """Return whose answers these are. A given answer is another writer's unless the user or the log says otherwise."""
    writers: Counter[Writer] = Counter()
    for row in rows:
        if row.answer is None:
            writers["self"] += 1
        else:
            writers[stated or row.writer or "other"] += 1
    if len(writers) > 1 or (stated == "other" and writers["self"]):
        raise FeatureGapError(
            f"the model would write, or wrote, {writers['self']} of the answers and another writer {writers['other']}, "
            "but a probe is for one kind; fill in the missing answers, or add --writer self if the model wrote them all"
        )
    return "self" if writers["self"] else "other"


def read_answers(
    rows: Sequence[Row],
    reader: Reader,
    framing: Framing,
    sources: tuple[str, ...] | None = None,
    keeps_features: bool = False,
) -> list[Result]:
    """Return each row's result. Without `sources`, it holds all that any fit may want, the checker's features too."""
    if sources is None:
        keeps_features = framing.checker is not None
        by_token = () if framing.checker else claims.SOURCES
        sources = (*SIGNALS, PERPLEXITY, *by_token, *mean_state_names(reader.facts.depth))
    tasks = [replace(framing.task(row, sources), keeps_features=keeps_features) for row in rows]
    results = extract(reader, tasks, "Reading answers")
    if results and all(result.status == "error" for result in results):
        raise FeatureGapError(f"the model failed on every row: {results[0].detail}")
    return results


def make_examples(
    rows: Sequence[Row], reader: Reader, framing: Framing, grader: Grader, sources: tuple[str, ...] | None = None
) -> tuple[list[Example], dict[str, int]]:
    """Read and grade the rows. Return the examples, and how many rows were left out for each reason."""
    results = read_answers(rows, reader, framing, sources)
    examples, left_out, _ = grade_answers(rows, results, grader)
    return examples, left_out


def grade_answers(
    rows: Sequence[Row], results: Sequence[Result], grader: Grader
) -> tuple[list[Example], dict[str, int], list[Refusal]]:
    """Return the examples, how many rows were left out for each reason, and the refusals among those.

    The examples come in an order that ignores the file's.
    """
    left_out: Counter[str] = Counter()
    refusals = []
    to_grade = []
    for row, result in zip(rows, results, strict=True):
        if result.reading:
            to_grade.append((row, result))
        elif result.status == "refused":
            left_out["not_attempted"] += 1
            refusals.append(Refusal(row, result.answer))
        else:
            left_out[result.status] += 1

    examples = []
    for (row, result), grade in zip(to_grade, _grades(to_grade, grader), strict=True):
        if grade is Verdict.NOT_ATTEMPTED:
            left_out["not_attempted"] += 1
            refusals.append(Refusal(row, result.answer))
        else:
            examples.append(Example(row, result.answer, grade is Verdict.WRONG, result.reading, result.truncated))
    examples.sort(key=lambda example: example.key)
    return examples, dict(left_out), refusals


def _grades(answers: Sequence[tuple[Row, Result]], grader: Grader) -> list[Verdict]:
    """Return each answer's grade: its row's label, or else the grader's."""
    costly_count = 0
    if grader.is_costly:
        costly_count = sum(row.correct is None for row, _ in answers)
    grades = []
    with open_cache() as cache, progress_bar("Grading", costly_count) as advance:
        for row, result in answers:
            if row.correct is not None:
                grades.append(Verdict.of(row.correct))
            elif grader.is_costly:
                grades.append(_cached_grade(row, result.answer, grader, cache))
                advance(1)
            else:
                grades.append(grader.grade(row.question, result.answer, row.references or []))
    return grades


def _cached_grade(row: Row, answer: str, grader: Grader, cache: Cache) -> Verdict:
    """Return the grade from the cache, or ask the grader and store it."""
    key = digest([grader.name, grader.source, row.question, answer, row.references])
    stored = cache.get(key)
    if stored:
        return Verdict(stored.decode())
    grade = grader.grade(row.question, answer, row.references or [])
    cache.put({key: grade.encode()})
    return grade


def readings_of(examples: Sequence[Example]) -> list[Reading]:
    """Return each example's reading."""
    return [example.reading for example in examples]


def wrong_of(examples: Sequence[Example]) -> np.ndarray:
    """Return whether each example is wrong."""
    return np.array([example.wrong for example in examples], bool)


def groups_of(examples: Sequence[Example], strictly: bool = False) -> np.ndarray:
    """Return each example's group, which must stay together in folds and resamples.

    It is the row's `group` or, where those are absent or too few, its context, or else its question. With `strictly`,
    named groups hold however few they are.
    """
    contexts = [digest(example.context) for example in examples]
    named = [example.row.group or context for example, context in zip(examples, contexts, strict=True)]
    if strictly and any(example.row.group for example in examples):
        return np.array(named)
    questions = [digest(example.row.question) for example in examples]
    for groups in (named, contexts, questions):
        if len(set(groups)) >= _MIN_GROUPS:
            return np.array(groups)
    return np.arange(len(examples)).astype(str)
