"""Questions for a model to answer itself, made hard enough that a strong one errs too."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from featuregap_rag.text.words import words_of

from ..rows import Row
from . import Twins, reference_of

Hardship = Literal["none", "missing_evidence", "near_duplicate", "sampled"]

_LONGEST_REFERENCE = 5  # words; a longer one is too often graded wrongly
_NAME = re.compile(r"\b[A-ZА-Я][a-zа-яäöüéñ]{2,}\b")
_OUT_OF_DATE = ("Archived version, no longer valid.", "A draft that was rejected:", "Superseded. It used to read:")
_LATIN_SYLLABLES = ("bar", "del", "fen", "gor", "hal", "kin", "lor", "mar", "nes", "rol", "sen", "tam", "vel")
_CYRILLIC_SYLLABLES = ("бар", "вел", "гор", "дан", "кин", "лор", "мар")
_LAST_DIGIT = re.compile(r"\d(?!\d)")


@dataclass(frozen=True)
class Question:
    row: Row  # with references, and without an answer
    evidence: Sequence[int]  # the passages that hold the answer
    language: str
    hardship: Hardship = "none"


def questions_of(pairs: Sequence[Twins]) -> list[Question]:
    """Return each of the twins' questions once, if its reference is short enough to grade by."""
    distinct = {(twins.right.group, twins.right.question): twins for twins in pairs}
    questions = []
    for twins in distinct.values():
        if len(words_of(reference_of(twins.right))) <= _LONGEST_REFERENCE:
            unanswered = replace(twins.right, answer=None, correct=None)
            questions.append(Question(unanswered, twins.evidence, twins.language))
    return questions


def hardened(questions: Sequence[Question]) -> Iterator[Question]:
    """Yield each question as it is, and most of them once more with a hardship."""
    for question in questions:
        name, _, _ = str(question.row.id).partition("/")
        yield replace(question, row=replace(question.row, id=f"{name}-own"))
        row, hardship = _draw_hardship(question)
        if hardship != "none":
            yield replace(question, row=replace(row, id=f"{name}-{hardship}"), hardship=hardship)


def _draw_hardship(question: Question) -> tuple[Row, Hardship]:
    """Return the question's row with a hardship, which is random but the same in every run."""
    row = question.row
    passages = row.context or []
    rng = random.Random(row.id)
    draw = rng.random()

    without_evidence = [passage for index, passage in enumerate(passages) if index not in question.evidence]
    if draw < 0.2 and without_evidence:
        return replace(row, context=without_evidence, references=[]), "missing_evidence"
    if draw < 0.55:
        duplicate = _near_duplicate(question, rng)
        if duplicate:
            shuffled = rng.sample([*passages, duplicate], len(passages) + 1)
            return replace(row, context=shuffled), "near_duplicate"
    if draw < 0.7:
        return row, "none"
    return row, "sampled"


def _near_duplicate(question: Question, rng: random.Random) -> str | None:
    """Return the evidence with another answer in it: about something else, or marked as out of date.

    Return None if the answer has no name or number to change, or the copy could not be told from the evidence.
    """
    row = question.row
    if not (row.context and question.evidence):
        return None
    passage = row.context[question.evidence[0]]
    reference = reference_of(row)
    names = {name for name in _NAME.findall(passage) if name.lower() not in words_of(passage)}
    names_in_question = names.intersection(_NAME.findall(row.question[1:]))  # any first word has a capital
    names_in_reference = names.intersection(_NAME.findall(reference))
    can_be_told_apart = names_in_question or question.language == "en"  # `_OUT_OF_DATE` is in English
    can_change_answer = names_in_reference or re.search(r"\d", reference)
    if not (can_be_told_apart and can_change_answer):
        return None

    new_names = {name: _invented_name(name, rng) for name in sorted(names_in_question | names_in_reference)}
    passage = _NAME.sub(lambda name: new_names.get(name[0], name[0]), passage)
    passage = _LAST_DIGIT.sub(lambda digit: _other_digit(digit[0], rng), passage)
    if names_in_question:
        return passage
    return f"{rng.choice(_OUT_OF_DATE)}\n{passage}"


def _invented_name(name: str, rng: random.Random) -> str:
    """Return a name of two syllables, in the same script as `name`."""
    syllables = _CYRILLIC_SYLLABLES if name[0] >= "А" else _LATIN_SYLLABLES
    return "".join(rng.sample(syllables, 2)).title()


def _other_digit(digit: str, rng: random.Random) -> str:
    """Return a digit near this one, and never 0."""
    shifted = (int(digit) + rng.randint(1, 4)) % 10
    return str(shifted or 5)
