"""Fits the classifier of manners and refusals on the practice set: `python -m benchmarks.shipping.manners`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from featuregap_rag.calibrate.data.practice import practice_phrases, practice_twins
from featuregap_rag.text import manners
from featuregap_rag.text.answers.manners import KINDS, TOPIC, clause_spans, features, masked_words
from featuregap_rag.text.words import sentence_spans

_LEAST_WEIGHT = 0.05


def claiming_clauses() -> Iterator[list[str]]:
    """A clause that holds a marked fault certainly claims something."""
    for twins in practice_twins("train"):
        row = twins.wrong
        for start, end in sentence_spans(row.answer):
            for first, last in clause_spans(row.answer[start:end]):
                is_marked = any(start + first < stop and at < start + last for at, stop in row.faults)
                if is_marked and twins.wrong_kind != "no_evidence" and last - first > 20:
                    yield masked_words(row.answer[start + first : start + last], row.question)


def main() -> None:
    clauses = [(masked_words(phrase, ""), kind) for phrase, kind in practice_phrases()]
    clauses += [(words, "claims") for words in claiming_clauses()]
    counts = Counter(word for words, kind in clauses if kind != "claims" for word in set(words))
    known, common = {*counts, TOPIC}, {word for word, count in counts.items() if count > 1}
    # Each clause comes again with its rare words unknown, which is how new wording will look.
    rows = [dict.fromkeys(features(words, each), 1) for words, _ in clauses for each in (known, common)]
    labels = np.repeat([KINDS.index(kind) for _, kind in clauses], 2)
    vectorizer, regression = DictVectorizer(), LogisticRegression(C=3, max_iter=1000)
    matrix = vectorizer.fit_transform(rows)
    folds = np.repeat(np.random.default_rng(0).integers(5, size=len(clauses)), 2)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(5)]
    claiming = cross_val_predict(regression, matrix, labels, cv=splits, method="predict_proba")[1::2, 0]
    for index, kind in enumerate(KINDS):
        print(f"{kind}: {np.mean(claiming[labels[1::2] == index] < 0.35):.1%} taken for dress, out of fold")
    regression.fit(matrix, labels)
    weights = dict(zip(["", *vectorizer.feature_names_], [regression.intercept_, *regression.coef_.T], strict=True))
    kept = {name: each.round(2).tolist() for name, each in weights.items() if np.abs(each).max() > _LEAST_WEIGHT}
    stored = json.dumps({"known": sorted(known), "weights": kept}, ensure_ascii=False, separators=(",", ":"))
    Path(manners.__file__).with_name(manners.WEIGHTS_FILE).write_text(stored + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
