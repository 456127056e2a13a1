"""The tables on other writers' answers."""

from collections.abc import Iterator

import numpy as np

from featuregap_rag.backends.judge_band import sent_to_judge
from featuregap_rag.calibrate.fitting.metrics import auroc

from ..estimates import Line, mean_of, measure, split
from ..store import Table, load
from .natural import SETS

_JUDGED_SHARES = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 1)


def by_writer(table: Table) -> list[Table]:
    """Split the table by writer, since some writers are simply wrong more often. One that never errs has no AUROC."""
    parts = split(table, "writer", sorted(set(table["writer"])))
    return [part for part in parts if 0 < part["wrong"].mean() < 1]


def _kept_and_caught(shown: np.ndarray, wrong: np.ndarray) -> tuple[str, str]:
    """Return the share of right answers that are shown, and of wrong ones that are not."""
    return f"{shown[~wrong].mean():.0%}", f"{1 - shown[wrong].mean():.0%}"


def writers() -> Iterator[Line]:
    """Yield the shipped checker's results on each set, beside the baseline of new words."""
    yield "Set", "Answers (share wrong)", "AUROC", "New words", "Right kept", "Wrong caught"
    for name in SETS:
        table = load(f"writers/{name}")
        parts = by_writer(table)
        wrong = table["wrong"] == 1
        baseline = np.mean([measure(auroc, "new_words")(part) for part in parts])
        ranking = mean_of(parts, measure(auroc, "uncertainty"))
        outcomes = _kept_and_caught(table["shown"] == 1, wrong)
        yield f"`{name}`", f"{len(wrong)} ({wrong.mean():.0%})", ranking, f"{baseline:.2f}", *outcomes


def sentences() -> Iterator[Line]:
    """Yield how well RAGTruth's marked sentences are told from the others."""
    table = load("writers/ragtruth-sentences")
    yield "RAGTruth's sentences", "Share marked wrong", "AUROC"
    ranking = mean_of(by_writer(table), measure(auroc, "uncertainty"))
    yield f"{len(table['id']):,}", f"{table['wrong'].mean():.0%}", ranking


def doubts() -> Iterator[Line]:
    """Yield how far the characters in `doubtful` are those that the labels mark."""
    yield "Characters in `doubtful`", "Precision", "Recall", "F1"
    for name in ("natural", "ragtruth"):
        table = load(f"writers/{name}")
        marked = table["marked"].sum()
        doubtful = table["doubtful"].sum()
        both = table["both"].sum()
        f1 = 2 * both / (marked + doubtful)
        yield f"`{name}`", f"{both / doubtful:.2f}", f"{both / marked:.2f}", f"{f1:.2f}"


def judged() -> Iterator[Line]:
    """Yield the outcomes by the share sent to a judge. The labels stand in for one that is always right."""
    table = load("writers/natural")
    wrong = table["wrong"] == 1
    scored = np.flatnonzero(table["status"] == "scored")
    yield "Sent to a perfect judge", "Right kept", "Wrong caught"
    for share in _JUDGED_SHARES:
        sent = scored[sent_to_judge(table["uncertainty"][scored].tolist(), table["threshold"][0], share)]
        shown = table["shown"] == 1
        shown[sent] = ~wrong[sent]
        yield f"{share:.0%}", *_kept_and_caught(shown, wrong)


def curve() -> Iterator[Line]:
    table = load("writers/curve")
    titles = {lessons: f"{lessons:,.0f}" for lessons in sorted(set(table["lessons"]) - {0})} | {0: "Shipped"}
    stages = list(titles)
    yield "AUROC after so many lessons", *titles.values()
    names = {"natural": "`natural`, 100 `calibration` contexts", "mirrored": "40 held-out mirrored documents"}
    for name, of_set in zip(names, split(table, "set", list(names)), strict=True):
        yield names[name], *(f"{measure(auroc, 'uncertainty')(part):.3f}" for part in split(of_set, "lessons", stages))


TABLES = {table.__name__: table for table in (writers, sentences, doubts, judged, curve)}
