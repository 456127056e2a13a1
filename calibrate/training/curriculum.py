"""The order in which the checker learns: rounds of lessons, which are random but the same in every run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..data.practice.held_out import fraction_of, is_mirrored_held_out, is_natural_held_out
from ..data.practice.mirrored_part import mirrored_documents
from ..data.practice.natural_part import natural_questions
from ..data.rows import Row
from .answers import TrainingAnswer, copying_answers, labelled, mirrored_answers, natural_answers, short_answers

#: Answers that share a context, which is read once for them all.
Document = list[TrainingAnswer]
#: One document, or two that are learned side by side. A mirrored document's two versions share their steps, so that
#: the gradients of what the answer alone gives away cancel.
Lesson = tuple[Document, ...]
#: Lessons over which the learning rate rises and falls once.
Round = list[Lesson]

# How far into the first round each natural batch joins in: a later one was written against the mistakes until then.
_BATCH_STARTS = {1: 0.0, 2: 0.45, 3: 0.62}
# The second round's places count the mirrored files, which end at 14. Mirrored documents alone would make the checker
# forget what harmless advice looks like, so natural answers come again beside them, and have the end to themselves.
_CONVERSATION_PLACES = (4, 13)
_REPEATED_PLACES = (9, 21)
_LATEST_PLACES = (14, 21)  # of the fifth batch, and any after it
_REPEATED_SHARE = 0.65  # of the first two batches' shorter documents
_LONGEST_REPEATED = 2_500  # characters of context
_GROUPS_WITHOUT_CONTEXT = 40


def training_rounds(share: float = 1.0, extra: Iterable[Row] = ()) -> list[Round]:
    """Return `share` of the practice set, and `extra`: first natural and short answers, then mirrored ones too."""
    natural = _natural_batches(share)
    repeated = [answer for answer in natural[1] + natural[2] if _is_repeated(answer.row)]
    natural[1] += _share_of(short_answers(), share)
    natural[1] += map(labelled, extra)

    first: list[tuple[float, Lesson]] = []
    for batch, start in _BATCH_STARTS.items():
        for place, document in _by_context(natural.pop(batch)):
            first.append((start + (1 - start) * place, (document,)))

    second = list(_mirrored_lessons(share))
    second += _paired_lessons(natural.pop(4) + _share_of(copying_answers(), share), *_CONVERSATION_PLACES)
    second += _paired_lessons(repeated, *_REPEATED_PLACES)
    latest = [answer for answers in natural.values() for answer in answers]
    second += _paired_lessons(latest, *_LATEST_PLACES)
    return [_in_order(first), _in_order(second)]


def _natural_batches(share: float) -> dict[int | None, list[TrainingAnswer]]:
    questions = [question for question in natural_questions() if not is_natural_held_out(question)]
    batches = {}
    for batch, of_batch in groupby(questions, lambda question: question.batch):
        others = list(of_batch)
        chosen = [question for question in others if fraction_of(question.right.group) < share]
        batches[batch] = [answer for question in chosen for answer in natural_answers(question, others)]
    return batches


def _is_repeated(row: Row) -> bool:
    length = sum(map(len, row.context or []))
    return 0 < length <= _LONGEST_REPEATED and fraction_of(["repeated", row.group]) < _REPEATED_SHARE


def _mirrored_lessons(share: float) -> Iterator[tuple[float, Lesson]]:
    """Yield each mirrored document with its place, which follows the files' numbers."""
    trained = [document for document in mirrored_documents() if not is_mirrored_held_out(document)]
    numbers = sorted({document.file_number for document in trained})
    for _, of_file in groupby(trained, lambda document: document.name.partition("-")[0]):
        documents = list(of_file)
        others = [question for document in documents for question in document.versions[0]]
        for document in documents:
            if fraction_of(document.name) >= share:
                continue
            versions = []
            for questions in document.versions:
                versions.append([answer for question in questions for answer in mirrored_answers(question, others)])
            place = numbers.index(document.file_number) + 1 + fraction_of(["place", document.name])
            yield place, tuple(versions)


def _paired_lessons(answers: Iterable[TrainingAnswer], start: float, end: float) -> Iterator[tuple[float, Lesson]]:
    """Yield the answers' documents two at a time, each pair with a place from `start` to `end`."""
    placed = _by_context(answers)
    for index in range(0, len(placed), 2):
        places, documents = zip(*placed[index : index + 2], strict=True)
        yield start + (end - start) * places[0], documents


def _share_of(answers: Iterable[TrainingAnswer], share: float) -> list[TrainingAnswer]:
    return [answer for answer in answers if fraction_of(answer.row.group) < share]


def _in_order(placed: list[tuple[float, Lesson]]) -> Round:
    return [lesson for _, lesson in sorted(placed, key=lambda pair: pair[0])]


def _by_context(answers: Iterable[TrainingAnswer]) -> list[tuple[float, Document]]:
    """Group the answers, and order the groups by a number from 0 to 1 that looks random."""
    documents = defaultdict(list)
    for answer in answers:
        group = answer.row.group if answer.row.context else int(fraction_of(answer.row.group) * _GROUPS_WITHOUT_CONTEXT)
        documents[fraction_of([group, answer.row.context])].append(answer)
    return sorted(documents.items())
