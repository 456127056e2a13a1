"""Which documents are kept from the checker's training, to fit probes and thresholds on or to measure it."""

import random
from collections import defaultdict

from featuregap_rag.probe.fingerprint import digest

from ..rows import Row
from . import Twins, practice_twins
from .mirrored_part import MirroredDocument, mirrored_documents
from .natural_part import NaturalQuestion, natural_questions

_NATURAL_SHARE = 0.07  # of the first batch
_SHORT_SHARE = 0.3  # these also give the questions that the model answers itself
_EXAMPLES_SHARE = 0.15  # of a user's questions
_MIRRORED_FILES = range(9, 13)
_LEAST_SHARE = 0.25  # of what is held out; a threshold cannot rest on less


def fraction_of(value: object) -> float:
    """Return a number from 0 to 1 that looks random, and is the same for the same value."""
    return int(digest(value)[:8], 16) / 16**8


def is_natural_held_out(question: NaturalQuestion) -> bool:
    return question.batch == 1 and fraction_of(["held out", question.right.group]) < _NATURAL_SHARE


def is_mirrored_held_out(document: MirroredDocument) -> bool:
    return document.file_number in _MIRRORED_FILES


def is_short_held_out(twins: Twins) -> bool:
    return fraction_of(["held out", twins.right.group]) < _SHORT_SHARE


def is_example_held_out(row: Row) -> bool:
    """Tell whether a user's row fits the probe for own answers. A row with an answer always trains the checker."""
    return row.answer is None and fraction_of(["held out", row.context]) < _EXAMPLES_SHARE


def trained_twins(share: float = 1.0) -> list[Twins]:
    pairs = [twins for twins in practice_twins("train") if not is_short_held_out(twins)]
    return [twins for twins in pairs if fraction_of(twins.right.group) < share]


def held_out_answers(share: float = 1.0) -> list[Row]:
    """Return the right answer to each held-out natural question, and a wrong one to every third.

    A probe that is fitted on these expects one answer in four to be wrong.
    """
    questions = [
        question
        for question in natural_questions()
        if is_natural_held_out(question) and not question.claims_nothing and _is_used(question.right, share)
    ]
    wrong = [random.Random(question.right.id).choice(question.wrong) for question in questions[::3]]
    return [question.right for question in questions] + wrong


def held_out_twins(share: float = 1.0) -> list[Twins]:
    return [twins for twins in practice_twins("train") if is_short_held_out(twins) and _is_used(twins.right, share)]


def held_out_pairs(share: float = 1.0) -> dict[str, list[tuple[Row, Row]]]:
    """Return each language's pairs of a right answer and a wrong twin, the short ones first."""
    pairs = defaultdict(list)
    for twins in held_out_twins(share):
        pairs[twins.language].append((twins.right, twins.wrong))
    questions = [question for question in natural_questions() if is_natural_held_out(question)]
    for document in filter(is_mirrored_held_out, mirrored_documents()):
        questions += [*document.versions[0], *document.versions[1]]
    for question in questions:
        if _is_used(question.right, share):
            pairs[question.language] += [(question.right, wrong) for wrong in question.wrong]
    return dict(sorted(pairs.items()))


def _is_used(row: Row, share: float) -> bool:
    return fraction_of(row.group) < max(share, _LEAST_SHARE)
