"""The public rows that the default model's checker is trained on, beside the practice set.

`python -m benchmarks.shipping.examples FILE` writes them for `featuregap pretrain --examples FILE`.
"""

import json
import sys
from pathlib import Path
from typing import Any

from ..sets import load

_QUESTIONS = {"hotpotqa": 723, "squad": 600, "squad-unanswerable": 400, "qasper": 127, "hotpotqa-distractors": 60}
_PAIRS = {"boolq": 1_000, "fever-symmetric": 1_420, "tatqa": 798}
_ANY_QUESTION = "What does the passage say?"

CREDITS = (
    "from HotpotQA (Yang et al. 2018), SQuAD (Rajpurkar et al. 2018), Qasper (Dasigi et al. 2021), "
    "BoolQ (Clark et al. 2019), symmetric FEVER (Schuster et al. 2019) and TAT-QA (Zhu et al. 2021); "
    "`python -m benchmarks.shipping.examples FILE` writes them"
)


def public_examples() -> list[dict[str, Any]]:
    """Return questions of the `pretrain` splits, for the model to answer, and pairs of labelled answers."""
    examples = []
    for name, count in _QUESTIONS.items():
        for row in load(name, "pretrain", count):
            examples.append({field: row[field] for field in ("id", "question", "context", "references", "group")})
    for name, count in _PAIRS.items():
        examples += map(_marked, load("pairs", name, count))
    return examples


def _marked(row: dict[str, Any]) -> dict[str, Any]:
    """Return a pair's row with a question, and with all of a wrong answer marked, as it is one short claim."""
    example = {field: row[field] for field in ("id", "context", "answer", "correct", "group")}
    example["question"] = row["question"] or _ANY_QUESTION
    example["faults"] = [] if row["correct"] else [[0, len(row["answer"])]]
    return example


if __name__ == "__main__":
    lines = [json.dumps(example) + "\n" for example in public_examples()]
    Path(sys.argv[1]).write_text("".join(lines), encoding="utf-8")
