"""A real RAG app over HotpotQA's pooled passages, with and without a guard: `python -m benchmarks.quality.app`."""

import tempfile

from langchain_core.vectorstores import InMemoryVectorStore
from langchain_huggingface import HuggingFaceEmbeddings

from featuregap_rag import Scorer
from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.integrations import langchain

from .. import store
from ..models import DEFAULT, Rows
from ..sets import load

_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_QUESTIONS, _PASSAGES, _AT_ONCE = 200, 4, 32


def pooled(rows: Rows) -> InMemoryVectorStore:
    passages = sorted({passage.strip() for row in rows for passage in row["context"] + row["distractors"]})
    return InMemoryVectorStore.from_texts(passages, HuggingFaceEmbeddings(model_name=_EMBEDDER))


def main() -> None:
    """The guard's first attempt is the unguarded app's answer, and the rejected questions are asked again."""
    scorer, rows, grader = Scorer.load(DEFAULT), load("hotpotqa", "test", _QUESTIONS), make_grader("match")
    model, passages = langchain.ChatFeatureGap(scorer=scorer), pooled(rows)
    found = {row["id"]: {"id": row["id"]} for row in rows}

    def run(name: str, count: int, asked: Rows) -> None:
        retriever = passages.as_retriever(search_kwargs={"k": count})
        with tempfile.TemporaryDirectory() as folder:
            app = langchain.guard(model.prompt | model, scorer=scorer, retriever=retriever, log=f"{folder}/log.jsonl")
            app.batch([row["question"] for row in asked], {"max_concurrency": _AT_ONCE})
            scores = {row.question: row.score for row in read_rows(f"{folder}/log.jsonl")}
        for row in asked:
            score = scores[row["question"].strip()]
            found[row["id"]] |= {
                name: grader.grade(row["question"], score.answer, row["references"]),
                f"{name}_uncertainty": score.uncertainty,
                f"{name}_accepted": score.accepted,
            }
        store.save("app", list(found.values()))

    run("four", _PASSAGES, rows)
    run("eight", 2 * _PASSAGES, [row for row in rows if not found[row["id"]]["four_accepted"]])


if __name__ == "__main__":
    main()
