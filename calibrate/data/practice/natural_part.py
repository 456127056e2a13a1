"""The practice set's natural part: answers as hosted models write them, each with several marked faults."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from featuregap_rag.text.prompts.history import history_of

from ..rows import Row
from . import read_folder

MARK = re.compile(r"<<(.+?)>>(?!>)", re.DOTALL)  # <<right||wrong||another wrong>>


@dataclass(frozen=True)
class NaturalQuestion:
    right: Row
    wrong: list[Row]  # each has one fault
    claims_nothing: bool  # the right answer is a refusal or small talk
    language: str
    batch: int | None  # a later one was written against the checker's mistakes; None in the mirrored part


def natural_questions() -> list[NaturalQuestion]:
    """Return every question, in the order of the batches and their files."""
    questions: list[NaturalQuestion] = []
    batches = sorted(int(folder.name) for folder in files(__package__).joinpath("natural").iterdir())
    for batch in batches:
        for content in read_folder(f"natural/{batch}").values():
            for document in content["document"]:
                questions += questions_in(document, batch)
    return questions


def questions_in(document: dict[str, Any], batch: int | None) -> Iterator[NaturalQuestion]:
    """Yield the questions of a document, as a file has it."""
    passages = list(document["passages"])
    if "system" in document:  # it precedes the passages in a writer's prompt, and follows them in a reread
        place = random.Random(document["id"]).choice([0, len(passages)])
        passages.insert(place, document["system"])
    for number, question in enumerate(document["question"], 1):
        name = f"{document['id']}-{number}"
        right = Row(
            question["text"],
            passages,
            right_side(question["answer"]),
            correct=True,
            id=f"{name}/right",
            group=document["id"],
            history=history_of(question.get("history")) or None,
        )
        wrong = [
            replace(right, id=f"{name}/wrong{count}", answer=answer, faults=[fault], correct=False)
            for count, (answer, fault) in enumerate(_wrong_sides(question["answer"]), 1)
        ]
        yield NaturalQuestion(right, wrong, "reply" in question, document["language"], batch)


def right_side(marked: str) -> str:
    """Return the text with the first side of every mark."""
    return MARK.sub(lambda mark: mark[1].split("||")[0], marked)


def _wrong_sides(marked: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the answer with each wrong side in turn, and that side's span."""
    for mark in MARK.finditer(marked):
        before = right_side(marked[: mark.start()])
        after = right_side(marked[mark.end() :])
        for side in mark[1].split("||")[1:]:
            yield before + side + after, (len(before), len(before) + len(side))
