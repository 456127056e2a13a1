"""The practice set's natural part: answers as hosted models write them, each with several marked faults."""

import random
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from featuregap_rag.text.prompts.history import history_of

from ..rows import Row

MARK = re.compile(r"<<(.+?)>>(?!>)", re.DOTALL)  # <<right||wrong||another wrong>>


@dataclass(frozen=True)
class NaturalQuestion:
    right: Row
    wrong: list[Row]  # each has one fault
    claims_nothing: bool  # the right answer is a refusal or small talk
    language: str
    batch: int  # later batches were written against the mistakes of a checker trained on the earlier ones


def natural_questions() -> list[NaturalQuestion]:
    """Return every question, in the order of the batches and their files."""
    questions: list[NaturalQuestion] = []
    for folder in sorted(files(__package__).joinpath("natural").iterdir(), key=lambda path: path.name):
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            for document in tomllib.loads(path.read_text("utf-8"))["document"]:
                questions += questions_of(document, int(folder.name))
    return questions


def questions_of(document: dict[str, Any], batch: int = 0) -> Iterator[NaturalQuestion]:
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
