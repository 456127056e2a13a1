"""Scores a file of any length in constant memory, here or on Ray."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, get_args

from featuregap_rag import Score, Scorer
from featuregap_rag.score import Writer

from .data.files import Data, iter_rows
from .data.rows import Row
from .progress import progress_bar
from .readings.cluster import map_on_ray
from .readings.extraction import ROWS_AT_ONCE


def score_file(
    data: Data, columns: Mapping[str, str] | None, writer: Writer | None, ray: bool, **loading: Any
) -> Iterator[dict[str, Any]]:
    """Each row's id and score, in order. `loading` goes to `Scorer.load`."""
    total = sum(1 for _ in iter_rows(data, columns))  # a bad last row should not wait for an hour's work
    make_work = partial(_scoring_work, writer, loading)
    chunks = _chunks(iter_rows(data, columns))
    results = map_on_ray(make_work, chunks) if ray else map(make_work(), chunks)
    with progress_bar("Scoring", total) as advance:
        for scored in results:
            yield from scored
            advance(len(scored))


def _chunks(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, ROWS_AT_ONCE)), [])


def _scoring_work(writer: Writer | None, loading: dict[str, Any]) -> Callable[[Sequence[Row]], list[dict[str, Any]]]:
    return partial(_score_rows, Scorer.load(**loading), writer)


def _score_rows(scorer: Scorer, stated: Writer | None, rows: Sequence[Row]) -> list[dict[str, Any]]:
    scores = {row.number: _score_alone(scorer, stated, row) for row in rows if row.history or row.logprobs}
    open_rows = [row for row in rows if row.answer is None and row.number not in scores]
    answered = scorer.answer_batch((row.question, row.context or []) for row in open_rows)
    scores |= {row.number: score for row, score in zip(open_rows, answered, strict=True)}
    for writer in get_args(Writer):
        given = [row for row in rows if row.number not in scores and (stated or row.writer or "other") == writer]
        read = scorer.score_batch(((row.question, row.context or [], row.answer) for row in given), writer=writer)
        scores |= {row.number: score for row, score in zip(given, read, strict=True)}
    return [{"id": row.name, **scores[row.number].model_dump(mode="json")} for row in rows]


def _score_alone(scorer: Scorer, stated: Writer | None, row: Row) -> Score:
    asked = (row.question, row.context or [])
    writer = stated or row.writer or "other"
    if row.answer is None:
        return scorer.answer(*asked, history=row.history)
    return scorer.score(*asked, row.answer, writer=writer, history=row.history, logprobs=row.logprobs)
