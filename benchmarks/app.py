"""A real RAG app over HotpotQA's pooled passages, with and without a guard: `python -m benchmarks.app`."""

import tempfile
from typing import Any

import numpy as np
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_huggingface import HuggingFaceEmbeddings
from llama_index.core import VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.embeddings.huggingface import HuggingFaceEmbedding

from featuregap_rag import Policy, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.integrations import langchain, llama_index
from featuregap_rag.retrieval import more_passages

from . import store
from .models import DEFAULT, Rows
from .sets import load
from .timing import seconds

_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_LABELS, _QUESTIONS, _PASSAGES, _AT_ONCE, _CROSS_CHECKED = 128, 200, 4, 32, 6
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


def in_llama_index(scorer: Scorer, passages: InMemoryVectorStore, threshold: float) -> Any:
    nodes = [TextNode(text=each["text"], embedding=each["vector"]) for each in passages.store.values()]
    index, llm = (
        VectorStoreIndex(nodes, embed_model=HuggingFaceEmbedding(_EMBEDDER)),
        llama_index.FeatureGapLLM(scorer=scorer),
    )
    engine = index.as_query_engine(llm=llm, text_qa_template=llm.prompt, similarity_top_k=_PASSAGES)
    return llama_index.FeatureGapQueryEngine(
        engine, scorer=scorer, policy=Policy(threshold=threshold), retrieve=more_passages(index, _PASSAGES)
    )


def main() -> None:
    """The guard's first attempt is the unguarded app's answer, and its retry is the larger app's. So three timed runs
    give all four apps: four passages; eight for the rejected questions; eight for the rest."""
    scorer, threshold = fixed_beforehand()
    rows, grader = load("hotpotqa", "test", _QUESTIONS), make_grader("match")
    model, passages = langchain.ChatFeatureGap(scorer=scorer), pooled(rows)
    found = {row["id"]: {"id": row["id"], "threshold": threshold} for row in rows}

    def guarded(count: int, **options: Any) -> Any:
        retriever, policy = passages.as_retriever(search_kwargs={"k": count}), Policy(threshold=threshold)
        return langchain.guard(model.prompt | model, scorer=scorer, retriever=retriever, policy=policy, **options)

    def run(name: str, count: int, asked: Rows) -> None:
        with tempfile.TemporaryDirectory() as folder:
            app, questions = guarded(count, log=f"{folder}/log.jsonl"), [row["question"] for row in asked]
            taken = seconds(lambda: app.batch(questions, {"max_concurrency": _AT_ONCE}))
            scores = {row.question: row.score for row in read_rows(f"{folder}/log.jsonl")}
        for row in asked:
            score = scores[row["question"].strip()]
            found[row["id"]] |= {
                name: grader.grade(row["question"], score.answer, row["references"]),
                f"{name}_uncertainty": score.uncertainty,
                f"{name}_accepted": score.accepted,
                f"{name}_seconds": taken / len(asked),
            }
        store.save("app", list(found.values()))

    run("four", _PASSAGES, rows)
    for accepted in (False, True):
        run("eight", 2 * _PASSAGES, [row for row in rows if found[row["id"]]["four_accepted"] == accepted])

    # One question at a time and with real retries, in both frameworks.
    retrying, other = (
        guarded(_PASSAGES, retrieve=more_passages(passages, _PASSAGES)),
        in_llama_index(scorer, passages, threshold),
    )
    for row in rows[:_CROSS_CHECKED]:
        found[row["id"]]["langchain"] = langchain.get_score(retrying.invoke(row["question"])).uncertainty
        found[row["id"]]["llama_index"] = llama_index.get_score(other.query(row["question"])).uncertainty
    store.save("app", list(found.values()))


if __name__ == "__main__":
    main()
