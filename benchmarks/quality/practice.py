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
    """Yield the rows' scores by the model's shipped probe for other writers."""
    return scores_of(rows, shipped(model, writer="other"), model)


def rows_of(pairs: Sequence[Twins]) -> list[Row]:
    """Return each pair's right answer and then its wrong one."""
    rows = []
    for twins in pairs:
        rows += [twins.right, twins.wrong]
    return rows


def answer_alone(rows: Sequence[Row]) -> np.ndarray:
    """Return the scores of a classifier that sees only the answer. It is fitted on the `train` part."""
    fitted = rows_of(practice_twins("train"))
    classifier = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LogisticRegression())
    classifier.fit([row.answer for row in fitted], [not row.correct for row in fitted])
    return classifier.decision_function([row.answer for row in rows])


def answers(model: str, pairs: Sequence[Twins]) -> None:
    """Store each twin's outcome, beside the two baselines."""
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


def dressed(row: Row, kind: str, style: str) -> Row:
    """Return the row with its answer set into the style's text."""
    answer = row.answer
    if kind == "json":
        answer = json.dumps(answer, ensure_ascii=False)[1:-1]
    filled = style.replace("QUESTION", row.question).replace("CONTEXT", join_passages(row.context))
    return replace(row, answer=filled.replace("ANSWER", answer))


def is_bare(row: Row) -> bool:
    """Tell whether the answer is one sentence that is all claim."""
    claims = split_claims(row.answer, row.question).claims
    return [claim.text for claim in claims] == [row.answer] and row.answer.endswith(".")


def dress(pairs: Sequence[Twins]) -> None:
    """Store the outcomes of bare English answers in each held-out style, and whether they were shown when bare."""
    english = [twins for twins in pairs if twins.language == "en"]
    bare_pairs = cycle(twins for twins in english if is_bare(twins.right) and is_bare(twins.wrong))
    bare_rows = []
    dressed_rows = []
    about = []
    for kind, styles in HELD_OUT["dress"].items():
        for number, style in enumerate(styles):
            for row in rows_of(list(islice(bare_pairs, _TWINS_PER_DRESS))):
                bare_rows.append(row)
                dressed_rows.append(dressed(row, kind, style))
                about.append({"id": row.id, "dress": kind, "style": number, "wrong": not row.correct})
    found = []
    for facts, before, after in zip(about, scored(DEFAULT, bare_rows), scored(DEFAULT, dressed_rows), strict=True):
        found.append(facts | {"bare_shown": outcome_of(before)["shown"]} | outcome_of(after))
    store.save(f"{folder_of(DEFAULT)}/dress", found)


def replies(name: str) -> None:
    """Measure which of a file's replies are taken to claim nothing, in ten languages."""
    languages = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))["language"]
    rows = []
    about = []
    for language in languages:
        for kind in ("claim_nothing", "claim_something"):
            for question, reply in language[kind]:
                rows.append(Row(question, [language["passage"]], reply))
                about.append({"language": language["code"], "kind": kind})
    scores = scored(DEFAULT, rows)
    store.save(name, [facts | outcome_of(score) for facts, score in zip(about, scores, strict=True)])


def main(model: str) -> None:
    """Measure the default model in every way, and any other on the English twins alone."""
    held_out = practice_twins("test")
    if model == DEFAULT:
        answers(model, held_out)
        dress(held_out)
        replies("replies")
        replies("subtle_replies")
    else:
        answers(model, [twins for twins in held_out if twins.language == "en"])


if __name__ == "__main__":
    for name in sys.argv[1:] or [DEFAULT]:
        main(name)
