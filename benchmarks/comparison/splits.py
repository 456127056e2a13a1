"""Each set's graded answers: the same ones for every method."""

from collections.abc import Sequence
from dataclasses import dataclass

from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.examples import Example

from ..models import graded
from ..sets import load
from .reader import BaselineReader

PAPER_SETS = ("hotpotqa", "qasper", "narrativeqa")
TUNING_ROWS = 40  # of each set, to choose among the settings of a baseline that is not fitted


@dataclass(frozen=True)
class Split:
    labelled: Sequence[Example]
    test: Sequence[Example]

    @property
    def tuning(self) -> Sequence[Example]:
        return self.labelled[:TUNING_ROWS]  # examples come in the order of their digests, which is a random one


def graded_split(reader: BaselineReader, name: str, rows: int, labels: int, grader: str) -> Split:
    grade = make_grader(grader)
    labelled = graded(reader, load(name, "calibration", labels), grade)
    return Split(labelled, graded(reader, load(name, "test", rows), grade))
