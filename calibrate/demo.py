"""A small RAG app about an invented ferry: TF-IDF retrieval, a local model and its shipped probe."""

import json
from collections.abc import Iterator
from importlib.resources import files

from sklearn.feature_extraction.text import TfidfVectorizer

from featuregap_rag import Score, Scorer

_PASSAGES_PER_QUESTION = 2
_DEMO = json.loads(files(__package__).joinpath("demo.json").read_bytes())


def run_demo(scorer: Scorer) -> Iterator[tuple[str, str | None, Score]]:
    """Each question, its true answer (None where the knowledge base has none) and the model's scored answer."""
    for question, truth in _DEMO["questions"]:
        yield question, truth, scorer.answer(question, _retrieve(question))


def score_hosted(scorer: Scorer) -> Iterator[tuple[str, str, Score]]:
    """An answer in the style of a hosted model: the question, "right" or "wrong", and that version's score."""
    hosted = _DEMO["hosted"]
    for version in ("right", "wrong"):
        answer = hosted["answer"].replace("CONDITION", hosted[version])
        yield hosted["question"], version, scorer.score(hosted["question"], hosted["passages"], answer)


def _retrieve(question: str) -> list[str]:
    vectorizer = TfidfVectorizer(stop_words="english")
    similarity = (vectorizer.fit_transform(_DEMO["passages"]) @ vectorizer.transform([question]).T).toarray().ravel()
    return [_DEMO["passages"][place] for place in (-similarity).argsort(kind="stable")[:_PASSAGES_PER_QUESTION]]
