"""A small RAG app about an invented ferry: TF-IDF retrieval, a local model and its shipped probe."""

import json
from collections.abc import Iterator
from importlib.resources import files

from sklearn.feature_extraction.text import TfidfVectorizer

from featuregap_rag import Score, Scorer

_PASSAGES_PER_QUESTION = 2


def run_demo(scorer: Scorer) -> Iterator[tuple[str, str | None, Score]]:
    """Each question, its true answer (None where the knowledge base has none) and the model's scored answer."""
    demo = json.loads(files(__package__).joinpath("demo.json").read_bytes())
    vectorizer = TfidfVectorizer(stop_words="english")
    index = vectorizer.fit_transform(demo["passages"])
    for question, truth in demo["questions"]:
        similarity = (index @ vectorizer.transform([question]).T).toarray().ravel()
        best = (-similarity).argsort(kind="stable")[:_PASSAGES_PER_QUESTION]
        yield question, truth, scorer.answer(question, [demo["passages"][place] for place in best])
