"""A real RAG app over HotpotQA's pooled passages, with and without a guard: `python -m benchmarks.app`."""

import time
from typing import Any

import numpy as np
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_huggingface import HuggingFaceEmbeddings
from llama_index.core import VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.embeddings.huggingface import HuggingFaceEmbedding

from featuregap_rag import Policy, Score, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.integrations import langchain, llama_index
from featuregap_rag.retrieval import more_passages

from . import store
from .models import DEFAULT, Rows
from .sets import load

_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_LABELS, _QUESTIONS, _PASSAGES, _CROSS_CHECKED = 128, 200, 4, 10
_WRONG_GONE, _RIGHT_KEPT = 0.5, 0.8  # the target


def pooled(rows: Rows) -> InMemoryVectorStore:
    passages = sorted({passage.strip() for row in rows for passage in row["context"] + row["distractors"]})
    return InMemoryVectorStore.from_texts(passages, HuggingFaceEmbeddings(model_name=_EMBEDDER))


def fixed_beforehand() -> tuple[Scorer, float]:
    """The threshold is the one that comes nearest to both halves of the target, out of fold, on `calibration`."""
    rows = load("hotpotqa", "calibration", _LABELS)
    questions = [{name: row[name] for name in ("id", "question", "references")} for row in rows]
    fitted = calibrate(questions, DEFAULT, retriever=pooled(rows).as_retriever(search_kwargs={"k": _PASSAGES}))
    uncertainty, wrong = fitted._assessment.uncertainty, fitted._assessment.wrong

    def margin(bar: float) -> float:
        return min(np.mean(uncertainty[wrong] >= bar) - _WRONG_GONE, np.mean(uncertainty[~wrong] < bar) - _RIGHT_KEPT)

    return Scorer.load(DEFAULT, fitted.probe), float(max(uncertainty, key=margin))


def same_app_in_llama_index(scorer: Scorer, passages: InMemoryVectorStore) -> Any:
    nodes = [TextNode(text=each["text"], embedding=each["vector"]) for each in passages.store.values()]
    index, llm = (
        VectorStoreIndex(nodes, embed_model=HuggingFaceEmbedding(_EMBEDDER)),
        llama_index.FeatureGapLLM(scorer=scorer),
    )
    engine = index.as_query_engine(llm=llm, text_qa_template=llm.prompt, similarity_top_k=_PASSAGES)
    return llama_index.FeatureGapQueryEngine(engine, scorer=scorer)


def main() -> None:
    """The guard's first attempt is the unguarded app's answer, and its retry is the larger app's, so no answer is
    written twice."""
    scorer, threshold = fixed_beforehand()
    rows, model, grader = (
        load("hotpotqa", "test", _QUESTIONS),
        langchain.ChatFeatureGap(scorer=scorer),
        make_grader("match"),
    )
    passages = pooled(rows)
    attempts: list[tuple[Score, float]] = []

    def guarded(count: int, retrieve: Any) -> Any:
        return langchain.guard(
            model.prompt | model,
            scorer=scorer,
            retriever=passages.as_retriever(search_kwargs={"k": count}),
            policy=Policy(threshold=threshold),
            retrieve=retrieve,
            on_score=lambda score: attempts.append((score, time.perf_counter())),
        )

    app, larger = guarded(_PASSAGES, more_passages(passages, _PASSAGES)), guarded(2 * _PASSAGES, None)
    other_framework, found = same_app_in_llama_index(scorer, passages), []
    for row in rows:
        attempts.clear()
        last = time.perf_counter()
        app.invoke(row["question"])
        if len(attempts) == 1:
            larger.invoke(row["question"])
        result = {"id": row["id"], "threshold": threshold}
        for name, (score, ended) in zip(("four", "eight"), attempts, strict=True):
            verdict = grader.grade(row["question"], score.answer, row["references"])
            result |= {name: verdict, f"{name}_uncertainty": score.uncertainty, f"{name}_seconds": ended - last}
            last = ended
        if len(found) < _CROSS_CHECKED:
            result["llama_index_uncertainty"] = llama_index.get_score(
                other_framework.query(row["question"])
            ).uncertainty
        found.append(result)
        store.save("app", found)


if __name__ == "__main__":
    main()
