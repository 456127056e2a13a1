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
_QUESTIONS = 200
_PASSAGES = 4
_AT_ONCE = 32


def pooled(rows: Rows) -> InMemoryVectorStore:
    """Return a vector store of all the rows' passages and distractors."""
    passages = set()
    for row in rows:
        passages.update(passage.strip() for passage in row["context"] + row["distractors"])
    return InMemoryVectorStore.from_texts(sorted(passages), HuggingFaceEmbeddings(model_name=_EMBEDDER))


def main() -> None:
    """Ask every question with four passages, as an unguarded app would, and the rejected ones again with eight."""
    scorer = Scorer.load(DEFAULT)
    rows = load("hotpotqa", "test", _QUESTIONS)
    grader = make_grader("match")
    model = langchain.ChatFeatureGap(scorer=scorer)
    passages = pooled(rows)
    found = {row["id"]: {"id": row["id"]} for row in rows}

    def run(name: str, count: int, asked: Rows) -> None:
        """Ask with `count` passages, and store each grade and score in the columns that begin with `name`."""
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
    rejected = [row for row in rows if not found[row["id"]]["four_accepted"]]
    run("eight", 2 * _PASSAGES, rejected)


if __name__ == "__main__":
    main()
