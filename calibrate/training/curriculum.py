"""The order in which the checker learns: rounds of lessons, which are random but the same in every run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..data.practice.held_out import fraction_of, is_natural_held_out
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
_CONVERSATION_BATCH = 4
_CONVERSATION_FILES = (4, 12)  # the numbers of the mirrored files among which it is spread
_GROUPS_WITHOUT_CONTEXT = 40


def training_rounds(share: float = 1.0, extra: Iterable[Row] = ()) -> list[Round]:
    """Return `share` of the practice set, and `extra`: first natural and short answers, then mirrored ones."""
    natural = _natural_batches()
    natural[1] += short_answers()
    batches = {batch: _share_of(answers, share) for batch, answers in natural.items()}
    batches[1] += map(labelled, extra)

    first: list[tuple[float, Lesson]] = []
    for batch, start in _BATCH_STARTS.items():
        for place, document in _by_context(batches[batch]):
            first.append((start + (1 - start) * place, (document,)))

    second = list(_mirrored_lessons(share))
    second += _paired_lessons(batches[_CONVERSATION_BATCH] + _share_of(copying_answers(), share))
    return [_in_order(first), _in_order(second)]


def _natural_batches() -> dict[int, list[TrainingAnswer]]:
    questions = [question for question in natural_questions() if not is_natural_held_out(question)]
    batches: dict[int, list[TrainingAnswer]] = defaultdict(list)
    for batch, of_batch in groupby(questions, lambda question: question.batch):
        others = list(of_batch)
        for question in others:
            batches[batch] += natural_answers(question, others)
    return batches


def _mirrored_lessons(share: float) -> Iterator[tuple[float, Lesson]]:
    """Yield each mirrored document with its place, which follows the files' numbers."""
    for _, of_file in groupby(mirrored_documents(), lambda document: document.name.partition("-")[0]):
        documents = list(of_file)
        others = [question for document in documents for question in document.versions[0]]
        for document in documents:
            if fraction_of(document.name) >= share:
                continue
            versions = []
            for questions in document.versions:
                versions.append([answer for question in questions for answer in mirrored_answers(question, others)])
            yield document.file_number + fraction_of(["place", document.name]), tuple(versions)


def _paired_lessons(answers: Iterable[TrainingAnswer]) -> Iterator[tuple[float, Lesson]]:
    """Yield the answers' documents two at a time, each pair with a place among the mirrored ones."""
    first_file, last_file = _CONVERSATION_FILES
    placed = _by_context(answers)
    for index in range(0, len(placed), 2):
        places, documents = zip(*placed[index : index + 2], strict=True)
        yield first_file + (last_file + 1 - first_file) * places[0], documents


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
