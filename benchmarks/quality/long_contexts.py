"""Whole papers against windows of 2,048 tokens, on papers that no probe saw.

Run `python -m benchmarks.quality.long_contexts`.
"""

from collections import defaultdict

from featuregap_rag import Scorer
from featuregap_rag.calibrate.graders import Verdict, make_grader

from .. import store
from ..models import MEDIUM
from ..sets import load

_WINDOW = 2048
_PAPERS = 6  # the shortest, for time


def main() -> None:
    seen = {row["group"] for split in ("pretrain", "calibration") for row in load("qasper", split)}
    papers = defaultdict(list)
    for row in load("qasper-fulltext", "test", 152):
        if row["group"] not in seen:
            papers[row["group"]].append(row)
    whole, windowed = Scorer.load(MEDIUM), Scorer.load(MEDIUM, window_tokens=_WINDOW)
    grader, found = make_grader("match"), []
    for paper, rows in sorted(papers.items(), key=lambda each: sum(map(len, each[1][0]["context"])))[:_PAPERS]:
        written = whole.answer_batch((row["question"], row["context"]) for row in rows)
        given = [(row["question"], row["context"], score.answer) for row, score in zip(rows, written, strict=True)]
        for row, first, second in zip(rows, written, windowed.score_batch(given, writer="self"), strict=True):
            if first.status == second.status == "scored":
                wrong = grader.grade(row["question"], first.answer, row["references"]) is Verdict.WRONG
                scores = {"whole": first.uncertainty, "windows": second.uncertainty}
                found.append({"id": row["id"], "passage": f"p{paper}", "wrong": wrong} | scores)
        store.save("long_contexts", found)


if __name__ == "__main__":
    main()
