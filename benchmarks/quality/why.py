"""Sources and citations, which need no model.

Run `python -m benchmarks.quality.why [SPLIT]`.
"""

import random
import sys
from collections.abc import Iterator
from typing import Any

import bm25s
import Stemmer

from featuregap_rag.calibrate.data.practice import practice_twins
from featuregap_rag.score import ProbeLabel, Sentence
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.sources import explained

from .. import store
from ..sets import load

_LABEL = ProbeLabel(probe_id="none", threshold=0.5, calibrated=False)


def _bm25(query: str, passages: list[str]) -> int:
    """Return the index of the passage that BM25 ranks first."""

    def tokens(texts: list[str]) -> Any:
        return bm25s.tokenize(texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)

    index = bm25s.BM25()
    index.index(tokens(passages), show_progress=False)
    ranked, _ = index.retrieve(tokens([query]), k=1, show_progress=False)
    return int(ranked[0, 0])


def _explained(question: str, answer: str, passages: list[str], cited: list[int]) -> Sentence:
    """Return the explanation of an accepted answer of one claim that cites these passages. It needs no model."""
    marks = "".join(f"[{passage + 1}]" for passage in cited)
    score = _LABEL.unscored("error", "", "reread", f"{answer} {marks}")
    sentence = Sentence(start=0, end=len(answer), uncertainty=0)
    return explained(score.model_copy(update={"sentences": [sentence]}), question, passages).sentences[0]


def _traced(question: str, answer: str, passages: list[str], gold: list[int], wrong: list[int]) -> dict[str, bool]:
    """Return whether the source is a gold passage, and whether a right and a wrong citation are called wrong."""
    rightly_cited = _explained(question, answer, passages, gold)
    return {
        "ours": bool(rightly_cited.source and rightly_cited.source.passage in gold),
        "bm25_both": _bm25(f"{question} {answer}", passages) in gold,
        "right_miscited": rightly_cited.miscited,
        "wrong_miscited": _explained(question, answer, passages, wrong).miscited,
    }


def hotpot(split: str) -> Iterator[dict[str, Any]]:
    """Yield each reference answer, traced among its gold passages and eight distractors."""
    for row in load("hotpotqa", split):
        chance = random.Random(row["id"])
        everything = [passage.strip() for passage in row["context"] + row["distractors"]]
        passages = chance.sample(everything, len(everything))
        gold = [passages.index(passage) for passage in everything[: len(row["context"])]]
        others = sorted(set(range(len(passages))) - set(gold))
        if len(others) >= len(gold):
            found = _traced(row["question"], row["references"][0], passages, gold, chance.sample(others, len(gold)))
            yield {"set": "hotpotqa", "id": row["id"], "passage": row["id"]} | found


def practice(split: str) -> Iterator[dict[str, Any]]:
    """Yield each right answer of one claim that cites nothing itself, traced among its document's passages."""
    twins_by_answer = {twins.right.id: twins for twins in practice_twins("test" if split == "test" else "train")}
    for twins in twins_by_answer.values():
        row = twins.right
        others = sorted(set(range(len(row.context))) - set(twins.evidence))
        is_one_claim = len(split_claims(row.answer, row.question).claims) == 1
        if not (twins.evidence and others and is_one_claim):
            continue
        if _explained(row.question, row.answer, row.context, []).cited:
            continue
        wrong = random.Random(row.id).sample(others, 1)
        found = _traced(row.question, row.answer, row.context, twins.evidence, wrong)
        yield {"set": "practice", "id": row.id, "passage": row.group} | found


def main(split: str = "test") -> None:
    suffix = "" if split == "test" else f"_{split}"
    store.save(f"sources{suffix}", [*hotpot(split), *practice(split)])


if __name__ == "__main__":
    main(*sys.argv[1:])
