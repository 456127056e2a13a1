"""The practice set's `test` part, bare and dressed: `python -m benchmarks.quality.practice [MODEL…]`."""

import json
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from featuregap_rag.calibrate.data.practice import Twins, practice_twins
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.score import Score
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.passages import join_passages

from .. import store
from ..models import DEFAULT, folder_of, shipped
from .natural import new_words, outcome_of, scores_of

HELD_OUT = tomllib.loads(Path(__file__).with_name("dress.toml").read_text(encoding="utf-8"))
_TWINS_PER_DRESS = 2


def scored(model: str, rows: Sequence[Row]) -> Iterator[Score]:
    return scores_of(rows, shipped(model, writer="other"), model)


def rows_of(pairs: Sequence[Twins]) -> list[Row]:
    return [row for twins in pairs for row in (twins.right, twins.wrong)]


def answer_alone(rows: Sequence[Row]) -> np.ndarray:
    """What can be told without the question and the context, by a classifier fitted on the `train` part."""
    fitted = rows_of(practice_twins("train"))
    classifier = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LogisticRegression())
    classifier.fit([row.answer for row in fitted], [not row.correct for row in fitted])
    return classifier.decision_function([row.answer for row in rows])


def answers(model: str, pairs: Sequence[Twins]) -> None:
    rows = rows_of(pairs)
    found = []
    for index, (score, blind) in enumerate(zip(scored(model, rows), answer_alone(rows), strict=True)):
        row = rows[index]
        twins = pairs[index // 2]
        about = {"id": row.id, "passage": row.group}
        kinds = {"kind": twins.wrong_kind, "language": twins.language}
        baselines = {"answer_alone": blind, "new_words": new_words(row)}
        found.append(about | kinds | {"wrong": not row.correct} | baselines | outcome_of(score))
    store.save(f"{folder_of(model)}/practice", found)


def dressed(row: Row, kind: str, dress: str) -> Row:
    answer = json.dumps(row.answer, ensure_ascii=False)[1:-1] if kind == "json" else row.answer
    filled = dress.replace("QUESTION", row.question).replace("CONTEXT", join_passages(row.context))
    return replace(row, answer=filled.replace("ANSWER", answer))


def dress(pairs: Sequence[Twins]) -> None:
    def is_bare(row: Row) -> bool:
        claims = split_claims(row.answer, row.question).claims
        return [claim.text for claim in claims] == [row.answer] and row.answer.endswith(".")

    bare = cycle(each for each in pairs if each.language == "en" and is_bare(each.right) and is_bare(each.wrong))
    cases = [
        (kind, number, row)
        for kind, styles in HELD_OUT["dress"].items()
        for number in range(len(styles))
        for row in rows_of(list(islice(bare, _TWINS_PER_DRESS)))
    ]
    before = scored(DEFAULT, [row for _, _, row in cases])
    after = scored(DEFAULT, [dressed(row, kind, HELD_OUT["dress"][kind][number]) for kind, number, row in cases])
    found = []
    for (kind, number, row), plain, framed in zip(cases, before, after, strict=True):
        about = {"id": row.id, "dress": kind, "style": number, "wrong": not row.correct}
        found.append(about | {"bare_shown": outcome_of(plain)["shown"]} | outcome_of(framed))
    store.save(f"{folder_of(DEFAULT)}/dress", found)


def replies() -> None:
    """Measure which replies are taken to claim nothing, in ten languages."""
    languages = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))["language"]
    rows = []
    about = []
    for language in languages:
        for kind in ("claim_nothing", "claim_something"):
            for question, reply in language[kind]:
                rows.append(Row(question, [language["passage"]], reply))
                about.append({"language": language["code"], "kind": kind})
    scores = scored(DEFAULT, rows)
    store.save("replies", [facts | outcome_of(score) for facts, score in zip(about, scores, strict=True)])


if __name__ == "__main__":
    for name in sys.argv[1:] or [DEFAULT]:
        held_out = practice_twins("test")
        answers(name, held_out if name == DEFAULT else [twins for twins in held_out if twins.language == "en"])
        if name == DEFAULT:
            dress(held_out)
            replies()
