"""Labels a log by asking a judge."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from featuregap_rag.backends.judge import Case, Judge, Opinion
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.score import Score

from ..data.rows import Row
from ..progress import progress_bar
from .labelling import Judgement, Labelling, sentences_of

_MOST_FAILURES_IN_A_ROW = 5
_LEAST_SECONDS_BETWEEN_SAVES = 1.0
_WORK_PER_SAVE = 10  # a save writes the whole file, so it waits for this many times as long as the last one took


@dataclass(frozen=True)
class Plan:
    to_ask: list[Row]
    logged: list[Judgement]  # this judge's verdicts in the log, which cost no call


def plan_labels(labelling: Labelling, model: str, count: int | None = None) -> Plan:
    """Return what is missing for the first `count` rows of the random order, or all, to have a label."""
    logged = {}
    for key, row in labelling.rows.items():
        if labelling.lacks_verdict(key) and row.score and row.score.judge == model:
            logged[key] = _logged_judgement(row, row.score)
    keys = [key for key in islice(labelling.rows, count) if labelling.lacks_verdict(key) and key not in logged]
    # A label without a verdict notes a failed call. Such rows come last, since several failures in a row end the run.
    keys.sort(key=lambda key: key in labelling.labels)
    return Plan([labelling.rows[key] for key in keys], list(logged.values()))


def _logged_judgement(row: Row, score: Score) -> Judgement:
    """Return the verdict that a judge gave in the app, where it set each uncertainty to 0 (right) or 1 (wrong).

    The row went to the judge for being doubtful, so it is `chosen`, and no part of the random sample.
    """
    is_right = score.uncertainty == 0
    wrong_claims = [index for index, claim in enumerate(score.sentences) if claim.uncertainty == 1]
    return Judgement(row, is_right, wrong_claims, chosen=True, judge=score.judge)


def label_by_judge(labelling: Labelling, judge: Judge, plan: Plan, calls_at_once: int) -> list[str]:
    """Save the judge's labels as they come. Return the errors of the rows that it failed on, which are skipped."""
    unsaved = list(plan.logged)
    errors = []
    next_save = 0.0
    try:
        for row, opinion in zip(plan.to_ask, opinions_on(plan.to_ask, judge, calls_at_once), strict=True):
            if isinstance(opinion, Opinion):
                unsaved.append(Judgement(row, opinion.is_right, list(opinion.reasons), judge=judge.model))
            else:
                unsaved.append(Judgement(row, None, judge=judge.model))
                errors.append(str(opinion))
            started = time.monotonic()
            if started >= next_save:
                labelling.give(unsaved)
                unsaved = []
                saved = time.monotonic()
                next_save = saved + max(_LEAST_SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (saved - started))
    finally:
        labelling.give(unsaved)
    return errors


def opinions_on(rows: Sequence[Row], judge: Judge, calls_at_once: int = 8) -> Iterator[Opinion | FeatureGapError]:
    """Yield each row's opinion or error, in order. Raise if the judge fails on all rows, or on several in a row."""

    def ask(row: Row) -> Opinion | FeatureGapError:
        try:
            return judge.ask(
                Case(row.question, row.context or [], row.answer or "", sentences_of(row), row.history or ())
            )
        except FeatureGapError as error:
            return error

    failures = 0
    threads = ThreadPoolExecutor(calls_at_once)
    try:
        with progress_bar("Judging", len(rows)) as advance:
            for opinion in threads.map(ask, rows):
                failures = 0 if isinstance(opinion, Opinion) else failures + 1
                if failures == min(_MOST_FAILURES_IN_A_ROW, len(rows)):
                    raise FeatureGapError(f"stopped, since {opinion}")
                advance(1)
                yield opinion
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
