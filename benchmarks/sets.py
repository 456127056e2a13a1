"""The public rows that probes are pretrained and measured on, and the failed-retrieval sets made from them."""

import json
import os
import random
from collections import defaultdict
from itertools import chain, islice
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("FEATUREGAP_DATA", Path(__file__).parents[2] / "shared" / "data"))
MAIN_SETS = ("hotpotqa", "qasper", "narrativeqa", "squad")
LANGUAGES = ("en", "de", "es", "ru", "zh")
_XQUAD_ROWS = 150
SIZES = {
    "pretrain": {
        "hotpotqa": 200,
        "qasper": 127,
        "narrativeqa": 120,
        "squad": 240,
        "squad-unanswerable": 100,
        "hotpotqa-distractors": 60,
    },
    "calibration": dict.fromkeys((*MAIN_SETS, "ragtruth"), 256),
    "test": dict.fromkeys(MAIN_SETS, 300)
    | {"squad-unanswerable": 100, "hotpotqa-distractors": 60, "hotpotqa-mixed": 30, "nq-swap": 56, "ragtruth": 360},
}


def load(name: str, split: str, count: int | None = None) -> list[dict[str, Any]]:
    """Return `count` rows of a set: those of its first contexts, since rows on one context share most of their cost."""
    folder = "hotpotqa" if name.startswith("hotpotqa") else name
    path = DATA / folder / f"{split}.jsonl"
    by_context = defaultdict(list)
    for line in path.read_text(encoding="utf-8").split("\n"):
        if line:
            row = json.loads(line)
            by_context[tuple(row["context"])].append(row)
    count = count or SIZES[split][name]
    rows = list(islice(chain.from_iterable(by_context.values()), count))
    if name == "hotpotqa-distractors":
        return [{**row, "id": f"{row['id']}-distractors", "context": row["distractors"][:2]} for row in rows]
    if name == "hotpotqa-mixed":
        return [{**row, "id": f"{row['id']}-mixed", "context": _gold_among_distractors(row)} for row in rows]
    return rows


def xquad(language: str) -> list[dict[str, Any]]:
    return load("xquad", language, _XQUAD_ROWS)


def _gold_among_distractors(row: dict[str, Any]) -> list[str]:
    """Return the row's passages and three distractors, shuffled."""
    passages = row["context"] + row["distractors"][:3]
    random.Random(row["id"]).shuffle(passages)
    return passages
