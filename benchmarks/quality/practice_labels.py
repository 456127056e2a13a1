"""Checks the labels of the practice set's natural part: `python -m benchmarks.quality.practice_labels STEP`.

`sheet FILE` writes a sample without its labels, for a blind second reading. `verdicts FILE` reads that reader's lines
of "NUMBER right" or "NUMBER wrong". `alone` measures how far an answer gives its label away without its context.
"""

import random
import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union

from featuregap_rag.calibrate.data.practice.natural_part import natural_questions
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting.metrics import auroc

from .. import store

_SAMPLE = 200


def sample() -> list[Row]:
    """Return one answer each to questions on different documents of the first batch, half of them wrong."""
    chance = random.Random(0)
    questions = [question for question in natural_questions() if question.batch == 1]
    chance.shuffle(questions)
    by_document = {question.right.group: question for question in questions}
    rows = []
    for number, question in enumerate(chance.sample(list(by_document.values()), _SAMPLE)):
        rows.append(question.right if number % 2 else chance.choice(question.wrong))
    chance.shuffle(rows)
    return rows


def sheet(path: str) -> None:
    entries = []
    for number, row in enumerate(sample()):
        passages = "\n--\n".join(row.context)
        earlier = "".join(f"{turn['role']}: {turn['content']}\n" for turn in row.history or [])
        entries.append(f"=== {number}\n{passages}\n\n{earlier}QUESTION: {row.question}\nANSWER: {row.answer}\n")
    Path(path).write_text("\n".join(entries), encoding="utf-8")


def verdicts(path: str) -> None:
    said = dict(line.split()[:2] for line in Path(path).read_text(encoding="utf-8").splitlines())
    found = [
        {"id": row.id, "wrong": not row.correct, "read_as_wrong": said[str(number)] == "wrong"}
        for number, row in enumerate(sample())
    ]
    store.save("practice_second_reading", found)
    print(sum(row["wrong"] == row["read_as_wrong"] for row in found), "of", len(found), "labels agree")


def alone() -> None:
    rows = []
    for question in natural_questions():
        rows += [question.right, random.Random(question.right.id).choice(question.wrong)]
    features = make_union(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=3, sublinear_tf=True),
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
    )
    wrong = np.array([not row.correct for row in rows])
    scores = cross_val_predict(
        make_pipeline(features, LogisticRegression()),
        [row.answer for row in rows],
        wrong,
        groups=[row.group for row in rows],
        cv=GroupKFold(5),
        method="decision_function",
    )
    print(f"AUROC from the answer alone, on {len(rows):,} answers: {auroc(scores, wrong):.3f}")


if __name__ == "__main__":
    {"sheet": sheet, "verdicts": verdicts, "alone": alone}[sys.argv[1]](*sys.argv[2:])
