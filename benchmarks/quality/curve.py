"""The checker against the amount of training: `python -m benchmarks.quality.curve LESSONS…`.

It needs those stages of `benchmarks.shipping.training`, and keeps the stored results of the others. 0 stands for the
shipped checker.
"""

import random
import sys
from dataclasses import replace

from featuregap_rag.calibrate.data.practice.held_out import is_mirrored_held_out
from featuregap_rag.calibrate.data.practice.mirrored_part import mirrored_documents
from featuregap_rag.calibrate.data.rows import Row

from .. import store
from ..models import DEFAULT, shipped
from ..shipping.training import stage
from .natural import outcome_of, records_of, row_of, scores_of

_NATURAL_CONTEXTS = 100
_MIRRORED_DOCUMENTS = 40


def natural_rows() -> list[Row]:
    records = records_of("natural", "calibration", _NATURAL_CONTEXTS)
    return [replace(row_of(record), id=record["id"]) for record in records]


def mirrored_rows() -> list[Row]:
    """Return a right and a wrong answer to each question of some held-out documents, in one version of each."""
    chance = random.Random(0)
    held_out = [document for document in mirrored_documents() if is_mirrored_held_out(document)]
    rows = []
    for document in chance.sample(held_out, _MIRRORED_DOCUMENTS):
        for question in chance.choice(document.versions):
            rows += [question.right, chance.choice(question.wrong)]
    return rows


def main(stages: list[int]) -> None:
    final = shipped(DEFAULT, writer="other")
    probes = {lessons: replace(final, claims=stage(lessons)) if lessons else final for lessons in stages}
    found = [row for row in store.as_rows(store.load("writers/curve")) if row["lessons"] not in stages]
    for name, rows in {"natural": natural_rows(), "mirrored": mirrored_rows()}.items():
        for lessons, probe in probes.items():
            for row, score in zip(rows, scores_of(rows, probe), strict=True):
                about = {"set": name, "lessons": lessons, "id": row.id, "wrong": not row.correct}
                found.append(about | {"uncertainty": outcome_of(score)["uncertainty"]})
    store.save("writers/curve", found)


if __name__ == "__main__":
    main([int(lessons) for lessons in sys.argv[1:]])
