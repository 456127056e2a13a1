"""Fits the classifier of manners and refusals on the practice set: `python -m benchmarks.shipping.manners`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from featuregap_rag.calibrate.data.practice import practice_phrases, practice_twins
from featuregap_rag.text.answers import manners
from featuregap_rag.text.answers.manners import KINDS, TOPIC, clause_spans, features, masked_words
from featuregap_rag.text.words import Span, sentence_spans

_LEAST_WEIGHT = 0.05
_SHORT_CLAUSE = 20  # characters
_FOLDS = 5
_CLAIM_THRESHOLD = 0.35


def claiming_clauses() -> Iterator[list[str]]:
    """Yield the masked words of each long clause that holds a marked fault, and so certainly claims something."""
    for twins in practice_twins("train"):
        if twins.wrong_kind == "no_evidence":
            continue
        row = twins.wrong
        for start, end in _clauses_of(row.answer):
            is_marked = any(start < fault_end and fault_start < end for fault_start, fault_end in row.faults)
            if is_marked and end - start > _SHORT_CLAUSE:
                yield masked_words(row.answer[start:end], row.question)


def _clauses_of(answer: str) -> Iterator[Span]:
    for start, end in sentence_spans(answer):
        for first, last in clause_spans(answer[start:end]):
            yield start + first, start + last


def print_held_out(regression: LogisticRegression, matrix: Any, labels: np.ndarray) -> None:
    """Print the share of each kind that is taken to claim nothing, out of fold and with its rare words unknown."""
    clause_folds = np.random.default_rng(0).integers(_FOLDS, size=len(labels) // 2)
    folds = PredefinedSplit(np.repeat(clause_folds, 2))  # a clause's two rows stay together
    probabilities = cross_val_predict(regression, matrix, labels, cv=folds, method="predict_proba")
    claims_nothing = probabilities[1::2, KINDS.index("claims")] < _CLAIM_THRESHOLD
    for index, kind in enumerate(KINDS):
        share = claims_nothing[labels[1::2] == index].mean()
        print(f"{kind}: {share:.1%} taken for dress, out of fold")


def save(regression: LogisticRegression, feature_names: list[str], known: set[str]) -> None:
    """Write the known words and the weights that matter into the package. The bias is the feature ""."""
    weights = {"": regression.intercept_} | dict(zip(feature_names, regression.coef_.T, strict=True))
    kept = {}
    for name, by_kind in weights.items():
        if np.abs(by_kind).max() > _LEAST_WEIGHT:
            kept[name] = by_kind.round(2).tolist()
    stored = json.dumps({"known": sorted(known), "weights": kept}, ensure_ascii=False, separators=(",", ":"))
    Path(manners.__file__).with_name(manners.WEIGHTS_FILE).write_text(stored + "\n", encoding="utf-8")


def main() -> None:
    clauses = [(masked_words(phrase, ""), kind) for phrase, kind in practice_phrases()]
    clauses += [(words, "claims") for words in claiming_clauses()]
    counts = Counter[str]()
    for words, kind in clauses:
        if kind != "claims":
            counts.update(set(words))
    known = {*counts, TOPIC}
    common = {word for word, count in counts.items() if count > 1}

    rows = []
    labels = []
    for words, kind in clauses:
        # Each clause comes again with its rare words unknown, which is how new wording will look.
        for vocabulary in (known, common):
            rows.append(dict.fromkeys(features(words, vocabulary), 1))
            labels.append(KINDS.index(kind))
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform(rows)
    regression = LogisticRegression(C=3, max_iter=1000)
    print_held_out(regression, matrix, np.array(labels))
    regression.fit(matrix, labels)
    save(regression, vectorizer.feature_names_, known)


if __name__ == "__main__":
    main()
