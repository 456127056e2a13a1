"""Checks the labels of the practice set: `python -m benchmarks.quality.practice_labels STEP`.

`sheet PART FILE` writes a sample of `natural`, `mirrored` or `third_round` without its labels, for a blind reading.
`verdicts PART FILE` reads that reader's lines of "NUMBER right" or "NUMBER wrong". `alone` measures how far an answer
gives its label away without its context.
"""

import random
import sys
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union

from featuregap_rag.calibrate.data.practice.mirrored_part import mirrored_documents
from featuregap_rag.calibrate.data.practice.natural_part import NaturalQuestion, natural_questions
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting.metrics import auroc

from .. import store

_SAMPLE = 200
_FIRST_MIRRORED_FILES = range(1, 13)
_THIRD_ROUND_FILES = range(18, 23)
_THIRD_ROUND_BATCHES = (6, 7)


def mirrored_questions(files: range = range(sys.maxsize)) -> list[NaturalQuestion]:
    """Return the questions of one version of each mirrored document, which is drawn by chance."""
    questions = []
    for document in mirrored_documents():
        if document.file_number in files:
            questions += random.Random(document.name).choice(document.versions)
    return questions


def sample(part: str) -> list[Row]:
    """Return one answer each to questions on different documents of the part, half of them wrong."""
    chance = random.Random(0)
    if part == "mirrored":
        questions = mirrored_questions(_FIRST_MIRRORED_FILES)
    elif part == "natural":
        questions = [question for question in natural_questions() if question.batch == 1]
    else:
        questions = [question for question in natural_questions() if question.batch in _THIRD_ROUND_BATCHES]
        questions += mirrored_questions(_THIRD_ROUND_FILES)
    chance.shuffle(questions)
    by_document = {question.right.group: question for question in questions}
    rows = []
    for number, question in enumerate(chance.sample(list(by_document.values()), _SAMPLE)):
        rows.append(question.right if number % 2 else chance.choice(question.wrong))
    chance.shuffle(rows)
    return rows


def sheet(part: str, path: str) -> None:
    """Write the sample to `path`, numbered and without its labels."""
    entries = []
    for number, row in enumerate(sample(part)):
        passages = "\n--\n".join(row.context)
        earlier = "".join(f"{turn['role']}: {turn['content']}\n" for turn in row.history or [])
        entries.append(f"=== {number}\n{passages}\n\n{earlier}QUESTION: {row.question}\nANSWER: {row.answer}\n")
    Path(path).write_text("\n".join(entries), encoding="utf-8")


def verdicts(part: str, path: str) -> None:
    """Store the second reader's verdicts beside the labels, and print how many agree."""
    said = {}
    for line in Path(path).read_text(encoding="utf-8").splitlines():
        number, verdict = line.split()[:2]
        said[number] = verdict
    found = []
    for index, row in enumerate(sample(part)):
        found.append({"id": row.id, "wrong": not row.correct, "read_as_wrong": said[str(index)] == "wrong"})
    store.save(f"second_reading_{part}", found)
    print(sum(row["wrong"] == row["read_as_wrong"] for row in found), "of", len(found), "labels agree")


def alone() -> None:
    """Print how well a classifier that sees only the answer ranks each part."""
    natural = natural_questions()
    mirrored = mirrored_questions()
    for name, questions in {"natural": natural, "mirrored": mirrored, "both": natural + mirrored}.items():
        print(f"{name}: AUROC {_auroc_of_answer_alone(questions):.3f}, on {len(questions):,} questions")


def _auroc_of_answer_alone(questions: list[NaturalQuestion]) -> float:
    rows = []
    for question in questions:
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
    return auroc(scores, wrong)


if __name__ == "__main__":
    steps = {"sheet": sheet, "verdicts": verdicts, "alone": alone}
    step, *arguments = sys.argv[1:]
    steps[step](*arguments)
