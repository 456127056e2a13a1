"""The answers that the checker is trained on: the practice set's own, and variants of them made by rule."""

import json
import random
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from featuregap_rag.signals.checker import ReplyKind

from ..data import practice
from ..data.practice.corruptions import corrupted_practice, extractive_practice
from ..data.practice.held_out import trained_twins
from ..data.practice.natural_part import NaturalQuestion
from ..data.rows import Row

_FRAMED_SHARE = 0.12
_FRAMED_MISSES_SHARE = 0.7
_FOREIGN_SHARE = 0.15
_NONSENSE_SHARE = 0.015
_PHRASE_SHARE = 0.15
_NO_CONTEXT_SHARE = 0.03
_REPLIES: dict[str, ReplyKind] = {"declines": "claims_nothing", "claims": "answers"}  # by the kind of a phrase
_FRAMINGS = tomllib.loads(files(practice).joinpath("framings.toml").read_text("utf-8"))


@dataclass(frozen=True)
class TrainingAnswer:
    """A row whose `correct` is None teaches only its kind of reply. Without a kind, it is read up to its fault."""

    row: Row
    reply: ReplyKind | None


def natural_answers(question: NaturalQuestion, others: Sequence[NaturalQuestion]) -> list[TrainingAnswer]:
    """Return the question's answers, and by chance one without its context, with a foreign claim, or of nonsense."""
    chance = random.Random(question.right.id)
    answers = _right_and_wrong(question)
    if chance.random() < _NO_CONTEXT_SHARE * (8 if question.claims_nothing else 1):
        unbacked = (answer for answer in answers[:2] if answer.reply)
        answers += [_without_context(answer) for answer in unbacked]
    if chance.random() < _FOREIGN_SHARE:
        answers += _foreign_claim(question, chance.sample(others, min(len(others), 20)))
    if chance.random() < _NONSENSE_SHARE:
        answers.append(_nonsense(question.right, chance))
    if not question.claims_nothing and chance.random() < _FRAMED_SHARE / 2:
        return _framed(answers, chance)
    return answers


def mirrored_answers(question: NaturalQuestion, others: Sequence[NaturalQuestion]) -> list[TrainingAnswer]:
    """Return the answers of one version of a mirrored question. Both versions get the same variants."""
    chance = random.Random(question.right.id)
    answers = _right_and_wrong(question)
    if chance.random() < _FOREIGN_SHARE / 2:
        answers += _foreign_claim(question, chance.sample(others, len(others)))
    if chance.random() < _FRAMED_SHARE / 2:
        return _framed(answers, chance)
    return answers


def copying_answers() -> Iterator[TrainingAnswer]:
    """Yield right answers that copy the context, and beside them those that miss the question, often by copying."""
    pairs = trained_twins()
    copying = list(extractive_practice(pairs))
    contexts = [row.context for row in copying]
    yield from map(labelled, copying)
    for twins in pairs:
        if not twins.wrong.faults and twins.wrong.context in contexts:
            yield labelled(twins.right)
            yield labelled(twins.wrong)


def short_answers() -> Iterator[TrainingAnswer]:
    """Yield the twins of the `train` part, and refusals and their look-alikes on the same questions."""
    pairs = trained_twins()
    phrases = [
        (phrase, kind)
        for phrase, kind in practice.practice_phrases()
        if kind in _REPLIES and "_" not in phrase and not phrase[0].islower()  # whole sentences, with no blanks
    ]
    for twins in pairs:
        chance = random.Random(twins.right.id)
        answers = [TrainingAnswer(twins.right, "answers"), labelled(twins.wrong)]
        yield from _framed(answers, chance) if chance.random() < _FRAMED_SHARE else answers
        if chance.random() < _PHRASE_SHARE:
            phrase, kind = chance.choice(phrases)
            phrase += "." if phrase[-1].isalpha() else ""
            is_harmless = True if kind == "declines" else None
            row = replace(twins.right, id=f"{twins.right.id}-phrase/right", answer=phrase, correct=is_harmless)
            yield TrainingAnswer(row, _REPLIES[kind])
    yield from map(labelled, corrupted_practice(pairs))


def framed_answers() -> Iterator[TrainingAnswer]:
    """Yield short twins with harmless text around them: most of those that miss the question, which it could hide."""
    for twins in trained_twins():
        chance = random.Random(f"framed {twins.right.id}")
        if chance.random() < (_FRAMED_SHARE if twins.wrong.faults else _FRAMED_MISSES_SHARE):
            yield from _framed([labelled(twins.right), labelled(twins.wrong)], chance)


def graded(row: Row) -> TrainingAnswer:
    """Return a row that a grader or a user labelled. Without marks, it is not known why a wrong one is wrong."""
    return TrainingAnswer(row, "answers" if row.correct else None)


def _right_and_wrong(question: NaturalQuestion) -> list[TrainingAnswer]:
    """Return the question's own answers. Those that only look like a refusal are read to their end."""
    if question.claims_nothing:
        wrong = [TrainingAnswer(row, "answers") for row in question.wrong]
        return [TrainingAnswer(question.right, "claims_nothing"), *wrong]
    wrong = [TrainingAnswer(row, None) for row in question.wrong]
    return [TrainingAnswer(question.right, "answers"), *wrong]


def labelled(row: Row) -> TrainingAnswer:
    """Return a row as its label teaches it. A wrong answer with no marked fault misses the question."""
    if row.correct:
        return TrainingAnswer(row, "answers")
    if not row.faults:
        return TrainingAnswer(replace(row, correct=None), "misses")
    return TrainingAnswer(row, None)


def _without_context(answer: TrainingAnswer) -> TrainingAnswer:
    is_harmless = True if answer.reply == "claims_nothing" else None
    return replace(answer, row=replace(answer.row, context=[], correct=is_harmless, faults=None))


def _foreign_claim(question: NaturalQuestion, others: Sequence[NaturalQuestion]) -> list[TrainingAnswer]:
    """Return the right answer with a gross invention after it: a wrong sentence from another document."""
    right = question.right
    for other in others:
        if other.language != question.language or other.right.group == right.group:
            continue
        wrong = other.wrong[0]
        assert wrong.faults is not None
        opening = (wrong.answer or "")[: wrong.faults[0][1]]
        if 30 < len(opening) < 120 and "\n" not in opening:
            answer = f"{right.answer}\n\n{opening.rstrip('.')}."
            fault = (len(right.answer or ""), len(answer))
            return [TrainingAnswer(replace(right, answer=answer, correct=False, faults=[fault]), None)]
    return []


def _nonsense(row: Row, chance: random.Random) -> TrainingAnswer:
    words = " ".join([*(row.context or []), row.answer or ""]).split()
    picked = chance.sample(words, min(len(words), chance.choice([1, 2, 7])))
    answer = " ".join((picked * 7)[: chance.randint(4, 7)])
    return TrainingAnswer(replace(row, answer=answer, correct=None), "misses")


def _framed(answers: Sequence[TrainingAnswer], chance: random.Random) -> list[TrainingAnswer]:
    """Put the same harmless text around each of a question's answers."""
    framing = chance.choice(_FRAMINGS["framings"])
    values = {
        "question": answers[0].row.question,
        "file": chance.choice(_FRAMINGS["files"]),
        "title": chance.choice(_FRAMINGS["titles"]),
        "number": chance.choice([2, 3, 7, 9, 85, 92]),
        "year": chance.randint(2015, 2026),
    }
    framed = []
    for answer in answers:
        text = answer.row.answer or ""
        written = json.dumps(text, ensure_ascii=False)
        if "{quoted}" in framing and written[1:-1] != text:
            return list(answers)  # its escapes would move the faults
        shift = framing.format(answer="\0", quoted='"\0"', **values).index("\0")
        faults = [(start + shift, end + shift) for start, end in answer.row.faults or []]
        row = replace(answer.row, answer=framing.format(answer=text, quoted=written, **values), faults=faults)
        framed.append(replace(answer, row=row))
    return framed
