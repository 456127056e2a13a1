"""Questions for a model to answer itself, made hard enough that a strong one errs too."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from featuregap_rag.text.words import words_of

from ..rows import Row
from . import Twins

Hardship = Literal["none", "missing_evidence", "near_duplicate", "sampled"]

_LONGEST_REFERENCE = 5  # words; a longer one is too often graded wrongly
_NAME = re.compile(r"\b[A-ZА-Я][a-zа-яäöüéñ]{2,}\b")
_OUT_OF_DATE = ("Archived version, no longer valid.", "A draft that was rejected:", "Superseded. It used to read:")
_SYLLABLES = {"latin": "bar del fen gor hal kin lor mar nes rol sen tam vel", "cyrillic": "бар вел гор дан кин лор мар"}


@dataclass(frozen=True)
class Question:
    row: Row  # with references, and without an answer
    evidence: Sequence[int]  # the passages that hold the answer
    language: str
    hardship: Hardship = "none"


def questions_of(pairs: Sequence[Twins]) -> list[Question]:
    distinct = {(each.right.group, each.right.question): each for each in pairs}.values()
    return [
        Question(replace(each.right, answer=None, correct=None), each.evidence, each.language)
        for each in distinct
        if len(words_of((each.right.references or [""])[0])) <= _LONGEST_REFERENCE
    ]


def hardened(questions: Sequence[Question]) -> Iterator[Question]:
    """Each as it is, and most once more with a hardship."""
    for question in questions:
        row, chance = question.row, random.Random(question.row.id)
        name, passages, draw = str(row.id).partition("/")[0], row.context or [], chance.random()
        yield replace(question, row=replace(row, id=f"{name}-own"))
        rest = [passage for at, passage in enumerate(passages) if at not in question.evidence]
        hardship: Hardship = "sampled"
        if draw < 0.2 and rest:
            row, hardship = replace(row, context=rest, references=[]), "missing_evidence"
        elif draw < 0.55 and (double := _near_duplicate(question, chance)):
            mixed = chance.sample([*passages, double], len(passages) + 1)
            row, hardship = replace(row, context=mixed), "near_duplicate"
        elif draw < 0.7:
            continue
        yield replace(question, row=replace(row, id=f"{name}-{hardship}"), hardship=hardship)


def _near_duplicate(question: Question, chance: random.Random) -> str | None:
    """The evidence with another answer in it: about something else, or marked as out of date."""
    row, reference = question.row, (question.row.references or [""])[0]
    passage = "\n".join((row.context or [])[at] for at in question.evidence[:1])
    names = {name for name in _NAME.findall(passage) if name.lower() not in words_of(passage)}
    subject, answer = names.intersection(_NAME.findall(row.question[1:])), names.intersection(_NAME.findall(reference))
    if not ((subject or question.language == "en") and (answer or re.search(r"\d", reference))):
        return None
    others = {name: _invented(name, chance) for name in sorted(subject | answer)}
    passage = _NAME.sub(lambda name: others.get(name[0], name[0]), passage)
    passage = re.sub(r"\d(?!\d)", lambda digit: str((int(digit[0]) + chance.randint(1, 4)) % 10 or 5), passage)
    return passage if subject else f"{chance.choice(_OUT_OF_DATE)}\n{passage}"


def _invented(name: str, chance: random.Random) -> str:
    return "".join(chance.sample(_SYLLABLES["cyrillic" if name[0] >= "А" else "latin"].split(), 2)).title()
