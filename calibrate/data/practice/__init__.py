"""The practice set: invented documents with right and wrong answers in twins. Model-written and model-labelled."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Literal

from featuregap_rag.text.prompt import Template
from featuregap_rag.text.words import Span

from ..rows import Row

Part = Literal["train", "test"]

_ALTERNATION = re.compile(r"<<(.+?)\|\|(.+?)>>", re.DOTALL)  # the right twin's text, and the wrong one's
_NO_ANSWER = ("beside_point", "repeats_question")  # these claim nothing false


@dataclass(frozen=True)
class Twins:
    right: Row
    wrong: Row
    right_kind: str
    wrong_kind: str
    language: str
    domain: str
    evidence: list[int]  # the passages that hold the answer


def practice_twins(part: Part) -> list[Twins]:
    """The two parts share no document, and `test` was written without sight of `train`."""
    paths = sorted(files(__package__).joinpath(part).iterdir(), key=lambda path: path.name)
    documents = (each for path in paths for each in tomllib.loads(path.read_text("utf-8"))["document"])
    return [twins for document in documents for twins in _twins_of(document)]


def practice_phrases() -> Iterator[tuple[str, str]]:
    """Clauses, each with its `text.answers.manners.Kind`."""
    for path in sorted(files(__package__).joinpath("phrases").iterdir(), key=lambda path: path.name):
        for kind, lines in tomllib.loads(path.read_text("utf-8")).items():
            yield from ((line, kind) for line in lines.splitlines() if line)


def practice_prompts() -> list[Template]:
    listed = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text("utf-8"))["prompt"]
    turns = ([{"role": role, "content": content} for role, content in each.items()] for each in listed)
    return [Template.model_validate({"messages": each}) for each in turns]


def _twins_of(document: dict[str, Any]) -> Iterator[Twins]:
    passages = document["passages"]
    for number, question in enumerate(document["question"], 1):
        for letter, pair in zip("abcdefgh", question["pairs"], strict=False):
            name, kind = f"{document['id']}-{number}{letter}", pair["wrong"]
            shared = {"question": question["text"], "group": document["id"]}
            answer, _ = _written(pair["answer"], 1)
            references = [question["reference"]]
            right = Row(
                **shared, id=f"{name}/right", context=passages, answer=answer, references=references, correct=True
            )
            answer, faults = _written(pair["answer"], 2)
            context = passages
            if kind == "no_evidence":
                context = [passage for index, passage in enumerate(passages) if index not in question["evidence"]]
                references, faults = [], faults or [(0, len(answer))]
            wrong = Row(
                **shared,
                id=f"{name}/wrong",
                context=context,
                answer=answer,
                references=references,
                correct=False,
                faults=[] if kind in _NO_ANSWER else faults,
            )
            yield Twins(
                right, wrong, pair["right"], kind, document["language"], document["domain"], question["evidence"]
            )


def _written(answer: str, side: int) -> tuple[str, list[Span]]:
    text, spans, position = "", [], 0
    for alternation in _ALTERNATION.finditer(answer):
        text += answer[position : alternation.start()]
        spans.append((len(text), len(text) + len(alternation[side])))
        text, position = text + alternation[side], alternation.end()
    return text + answer[position:], spans
