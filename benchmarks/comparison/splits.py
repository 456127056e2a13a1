"""Each set's graded answers: the same ones for every method."""

from collections.abc import Sequence
from dataclasses import dataclass

from featuregap_rag.calibrate.examples import Example, make_examples
from featuregap_rag.calibrate.files import read_rows
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.prompt import DEFAULT_TEMPLATE
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS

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


def graded(reader: BaselineReader, name: str, split: str, count: int, grader: str) -> list[Example]:
    """Answers that decline have no label, and are left out."""
    questions = read_rows(load(name, split, count))
    return make_examples(questions, reader, DEFAULT_TEMPLATE, DEFAULT_MAX_NEW_TOKENS, make_grader(grader))[0]


def graded_split(reader: BaselineReader, name: str, rows: int, labels: int, grader: str) -> Split:
    return Split(graded(reader, name, "calibration", labels, grader), graded(reader, name, "test", rows, grader))
