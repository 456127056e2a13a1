"""Sources, doubtful words and citations, on the default model with no labels: `python -m benchmarks.why [SPLIT]`."""

import random
import sys
from collections.abc import Iterator
from typing import Any

import bm25s
import Stemmer

from featuregap_rag import Score
from featuregap_rag.backends.scoring import score_of
from featuregap_rag.calibrate.data.practice import practice_twins
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.curriculum import given_sources
from featuregap_rag.calibrate.readings.examples import Example, make_examples
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.probe.probe import Probe
from featuregap_rag.text.sources import explained

from . import store
from .models import DEFAULT, examples_of, reader_of, shipped
from .sets import load


def _scored(example: Example, probe: Probe, passages: list[str]) -> Score:
    return score_of(probe, example.reading, example.row.question, passages, example.answer, "reread")


def _bm25(query: str, passages: list[str]) -> int:
    def tokens(texts: list[str]) -> Any:
        return bm25s.tokenize(texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False)

    index = bm25s.BM25()
    index.index(tokens(passages), show_progress=False)
    return int(index.retrieve(tokens([query]), k=1, show_progress=False)[0][0, 0])


def _citing(score: Score, question: str, passages: list[str], right: list[int], wrong: list[int]) -> dict[str, bool]:
    """Whether each citation is called wrong. A citation is dress, so it needs no pass of its own."""

    def is_miscited(cited: list[int]) -> bool:
        end, marks = score.sentences[0].end, "".join(f"[{each + 1}]" for each in cited)
        answer = f"{score.answer[:end]} {marks}{score.answer[end:]}"
        return explained(score.model_copy(update={"answer": answer}), question, passages).sentences[0].miscited

    return {"right_miscited": is_miscited(right), "wrong_miscited": is_miscited(wrong)}


def hotpot(split: str) -> Iterator[dict[str, Any]]:
    """The model's right one-claim answers from the gold passages, traced among those and eight distractors."""
    rows = {row["id"]: row for row in load("hotpotqa", split)}
    for example in examples_of(DEFAULT, list(rows.values())):
        row, chance = rows[example.row.id], random.Random(example.row.id)
        everything = [passage.strip() for passage in row["context"] + row["distractors"]]
        passages = chance.sample(everything, len(everything))
        gold = [passages.index(passage) for passage in everything[: len(row["context"])]]
        score = _scored(example, shipped(DEFAULT), passages)
        if not example.wrong and len(score.sentences) == 1 and len(row["distractors"]) >= len(gold):
            source, wrong = (
                score.sentences[0].source,
                chance.sample(sorted({*range(len(passages))} - {*gold}), len(gold)),
            )
            yield {
                "set": "hotpotqa",
                "id": row["id"],
                "passage": row["id"],
                "ours": bool(source and source.passage in gold),
                "bm25_claim": _bm25(example.answer, passages) in gold,
                "bm25_both": _bm25(f"{row['question']} {example.answer}", passages) in gold,
            } | _citing(score, row["question"], passages, gold, wrong)


def practice(split: str) -> Iterator[dict[str, Any]]:
    """Right one-claim answers that cite nothing themselves, among their document's passages."""
    pairs = {each.right.id: each for each in practice_twins("test" if split == "test" else "train")}
    reader, rows = reader_of(DEFAULT), [each.right for each in pairs.values()]
    for example in make_examples(rows, reader, Framing(), make_grader("match"), given_sources(reader.facts.depth))[0]:
        row, gold = example.row, pairs[example.row.id].evidence
        score, others = (
            _scored(example, shipped(DEFAULT, writer="other"), row.context),
            {*range(len(row.context))} - {*gold},
        )
        if gold and others and len(score.sentences) == 1 and not score.sentences[0].cited:
            source, wrong = score.sentences[0].source, random.Random(row.id).sample(sorted(others), 1)
            yield {
                "set": "practice",
                "id": row.id,
                "passage": row.group,
                "ours": bool(source and source.passage in gold),
                "bm25_claim": _bm25(example.answer, row.context) in gold,
                "bm25_both": _bm25(f"{row.question} {example.answer}", row.context) in gold,
            } | _citing(score, row.question, row.context, gold, wrong)


def doubts(split: str) -> Iterator[dict[str, Any]]:
    """Counts of characters. The baselines mark every rejected claim whole, and every answer whole."""
    rows = {row["id"]: row for row in load("ragtruth", split) if not row["model"].startswith("gpt")}
    for example in examples_of(DEFAULT, list(rows.values())):
        row, score = rows[example.row.id], _scored(example, shipped(DEFAULT, writer="other"), [])
        marked = {at for span in row["spans"] for at in range(span["start"], span["end"])}
        guesses = {
            "ours": [span for each in score.sentences for span in each.doubtful],
            "claims": [(each.start, each.end) for each in score.sentences if each.uncertainty >= score.threshold],
            "all": [(0, len(example.answer))],
        }
        counts = {"id": row["id"], "passage": f"p{row['group']}", "marked": len(marked)}
        for name, spans in guesses.items():
            guessed = {at for span in spans for at in range(*span)}
            counts |= {name: len(guessed), f"{name}_found": len(guessed & marked)}
        yield counts


def main(split: str = "test") -> None:
    suffix = "" if split == "test" else f"_{split}"
    store.save(f"sources{suffix}", [*hotpot(split), *practice(split)])
    store.save(f"doubts{suffix}", list(doubts(split)))


if __name__ == "__main__":
    main(*sys.argv[1:])
