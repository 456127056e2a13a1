"""The order in which the checker learns: rounds of lessons, which are random but the same in every run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ..data.practice.held_out import fraction_of, is_mirrored_held_out, is_natural_held_out
from ..data.practice.mirrored_part import MirroredDocument, mirrored_documents
from ..data.practice.natural_part import natural_questions
from ..data.rows import Row
from .answers import (
    TrainingAnswer,
    copying_answers,
    framed_answers,
    graded,
    labelled,
    mirrored_answers,
    natural_answers,
    short_answers,
)

#: Answers that share a context, which is read once for them all.
Document = list[TrainingAnswer]
#: Documents that are learned side by side. A mirrored document's two versions share their steps, so that the gradients
#: of what the answer alone gives away cancel.
Lesson = tuple[Document, ...]
#: Lessons over which the learning rate rises and falls once.
Round = list[Lesson]
_Batches = dict[int | None, list[TrainingAnswer]]
_Placed = list[tuple[float, Lesson]]  # each lesson with its place in the round

# How far into the first round each natural batch joins in: a later one was written against the mistakes until then.
_BATCH_STARTS = {1: 0.0, 2: 0.45, 3: 0.62}
# The second round's places count the mirrored files, which end at 14. Mirrored documents alone would make the checker
# forget what harmless advice looks like, so natural answers come again beside them, and have the end to themselves.
_CONVERSATION_PLACES = (4, 13)
_REPEATED_PLACES = (9, 21)
_LATEST_PLACES = (14, 21)  # of the fifth batch
_REPEATED_SHARE = 0.65  # of the first two batches' shorter documents
_LONGEST_REPEATED = 2_500  # characters of context
# The third round's places run from 0 to 1.
_FIRST_SHORT_MIRRORED_FILE = 18
_SHORT_MIRRORED_END = 0.92
_NATURAL_ANSWERS_START = 0.2
_GRADED_AT_ONCE = 6  # documents; most have one answer, which would be a noisy step
# After the third round the checker doubts advice and passes new facts. So the fourth goes back to the first batches,
# with a share of what came later.
_REVIEWED_SHARES = {3: 0.5, 5: 0.4, 6: 0.4}
_REVIEWED_GRADED_SHARE = 0.12
_GROUPS_WITHOUT_CONTEXT = 40


def training_rounds(share: float = 1.0, extra: Iterable[Row] = (), graded_rows: Sequence[Row] = ()) -> list[Round]:
    """Return the rounds over `share` of the practice set.

    `extra` has twins made from a user's documents. `graded_rows` has the model's own answers and a user's examples.
    """
    natural = _natural_batches(share)
    mirrored = [document for document in mirrored_documents() if not is_mirrored_held_out(document)]
    long = [document for document in mirrored if document.file_number < _FIRST_SHORT_MIRRORED_FILE]
    short = [document for document in mirrored if document.file_number >= _FIRST_SHORT_MIRRORED_FILE]
    rounds = [
        _first_round(natural, share, extra),
        _second_round(natural, long, share),
        _third_round(natural, short, share, graded_rows),
        _fourth_round(natural, graded_rows),
    ]
    return [_in_order(placed) for placed in rounds]


def _first_round(natural: _Batches, share: float, extra: Iterable[Row]) -> _Placed:
    """Return natural and short answers."""
    batches = natural | {1: [*natural[1], *_share_of(short_answers(), share), *map(labelled, extra)]}
    placed: _Placed = []
    for batch, start in _BATCH_STARTS.items():
        placed += _grouped_lessons(batches[batch], start, 1, size=1)
    return placed


def _second_round(natural: _Batches, mirrored: Sequence[MirroredDocument], share: float) -> _Placed:
    """Return mirrored documents in the order of their files, conversation, and natural answers."""
    numbers = sorted({document.file_number for document in mirrored})
    placed: _Placed = []
    for document, lesson in _mirrored_lessons(mirrored, share):
        placed.append((numbers.index(document.file_number) + 1 + fraction_of(["place", document.name]), lesson))
    repeated = [answer for answer in _shorter(natural[1] + natural[2]) if _is_in_second_round(answer)]
    placed += _grouped_lessons(natural[4] + _share_of(copying_answers(), share), *_CONVERSATION_PLACES)
    placed += _grouped_lessons(repeated, *_REPEATED_PLACES)
    placed += _grouped_lessons(natural[5], *_LATEST_PLACES)
    return placed


def _third_round(
    natural: _Batches, mirrored: Sequence[MirroredDocument], share: float, graded_rows: Iterable[Row]
) -> _Placed:
    """Return graded answers, short mirrored documents, look-alikes of refusals, and natural answers."""
    placed: _Placed = []
    for document, lesson in _mirrored_lessons(mirrored, share):
        placed.append((_SHORT_MIRRORED_END * fraction_of(["place", document.name]), lesson))
    placed += _grouped_lessons(map(graded, graded_rows), 0, 1, _GRADED_AT_ONCE)
    placed += _grouped_lessons(_share_of(framed_answers(), share), 0, 1)
    placed += _grouped_lessons(natural[6], 0, 1)
    placed += _grouped_lessons(natural[7], _NATURAL_ANSWERS_START, 1)
    return placed


def _fourth_round(natural: _Batches, graded_rows: Iterable[Row]) -> _Placed:
    """Return the natural answers that the second round did not repeat, among some of the later ones."""
    answers = [answer for answer in natural[1] + natural[2] if not _is_in_second_round(answer)]
    for batch, share in _REVIEWED_SHARES.items():
        answers += [answer for answer in natural[batch] if fraction_of(["reviewed", answer.row.group]) < share]
    rows = [row for row in graded_rows if fraction_of(["reviewed", row.context]) < _REVIEWED_GRADED_SHARE]
    return _grouped_lessons(_shorter(answers), 0, 1) + _grouped_lessons(map(graded, rows), 0, 1, _GRADED_AT_ONCE)


def _natural_batches(share: float) -> _Batches:
    questions = [question for question in natural_questions() if not is_natural_held_out(question)]
    batches = {}
    for batch, of_batch in groupby(questions, lambda question: question.batch):
        others = list(of_batch)
        chosen = [question for question in others if fraction_of(question.right.group) < share]
        batches[batch] = [answer for question in chosen for answer in natural_answers(question, others)]
    return batches


def _shorter(answers: Iterable[TrainingAnswer]) -> list[TrainingAnswer]:
    return [answer for answer in answers if 0 < sum(map(len, answer.row.context or [])) <= _LONGEST_REPEATED]


def _is_in_second_round(answer: TrainingAnswer) -> bool:
    return fraction_of(["repeated", answer.row.group]) < _REPEATED_SHARE


def _mirrored_lessons(mirrored: Sequence[MirroredDocument], share: float) -> Iterator[tuple[MirroredDocument, Lesson]]:
    for _, of_file in groupby(mirrored, lambda document: document.name.partition("-")[0]):
        documents = list(of_file)
        others = [question for document in documents for question in document.versions[0]]
        for document in documents:
            if fraction_of(document.name) >= share:
                continue
            versions = []
            for questions in document.versions:
                versions.append([answer for question in questions for answer in mirrored_answers(question, others)])
            yield document, tuple(versions)


def _grouped_lessons(answers: Iterable[TrainingAnswer], start: float, end: float, size: int = 2) -> _Placed:
    """Return the answers' documents, `size` to a lesson, with places from `start` to `end`."""
    documents = _by_context(answers)
    placed: _Placed = []
    for index in range(0, len(documents), size):
        places, lesson = zip(*documents[index : index + size], strict=True)
        placed.append((start + (end - start) * places[0], lesson))
    return placed


def _share_of(answers: Iterable[TrainingAnswer], share: float) -> list[TrainingAnswer]:
    return [answer for answer in answers if fraction_of(answer.row.group) < share]


def _in_order(placed: _Placed) -> Round:
    return [lesson for _, lesson in sorted(placed, key=lambda pair: pair[0])]


def _by_context(answers: Iterable[TrainingAnswer]) -> list[tuple[float, Document]]:
    """Group the answers, and order the groups by a number from 0 to 1 that looks random."""
    documents = defaultdict(list)
    for answer in answers:
        group = answer.row.group if answer.row.context else int(fraction_of(answer.row.group) * _GROUPS_WITHOUT_CONTEXT)
        documents[fraction_of([group, answer.row.context])].append(answer)
    return sorted(documents.items())
