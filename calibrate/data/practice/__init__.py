"""The practice set: invented documents with right and wrong answers in twins. Model-written and model-labelled."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, Literal

from featuregap_rag.text.prompts.prompt import Template
from featuregap_rag.text.words import Span

from ..rows import Row

Part = Literal["train", "test"]

_ALTERNATION = re.compile(r"<<(?P<right>.+?)\|\|(?P<wrong>.+?)>>", re.DOTALL)  # where the twins' texts differ
_KINDS_GIVING_NOTHING = ("beside_point", "repeats_question")  # these claim nothing false


@dataclass(frozen=True)
class Twins:
    """A right and a wrong answer to one question, which differ only in the fault."""

    right: Row
    wrong: Row
    right_kind: str
    wrong_kind: str
    language: str
    domain: str
    evidence: list[int]  # the passages that hold the answer


def practice_twins(part: Part) -> list[Twins]:
    """Return all twins of a part. The two parts share no document, and `test` was written without sight of `train`."""
    twins: list[Twins] = []
    for content in read_folder(part).values():
        for document in content["document"]:
            twins.extend(_twins_in(document))
    return twins


def practice_phrases() -> Iterator[tuple[str, str]]:
    """Yield clauses, each with its `text.answers.manners.Kind`."""
    for content in read_folder("phrases").values():
        for kind, lines in content.items():
            for line in lines.splitlines():
                if line:
                    yield line, kind


def practice_prompts() -> list[Template]:
    """Return prompt templates such as apps use."""
    content = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text("utf-8"))
    templates = []
    for prompt in content["prompt"]:
        messages = [{"role": role, "content": text} for role, text in prompt.items()]
        templates.append(Template.model_validate({"messages": messages}))
    return templates


def reference_of(row: Row) -> str:
    """Return the row's first reference, or an empty string if it has none."""
    return row.references[0] if row.references else ""


def read_folder(name: str) -> dict[str, dict[str, Any]]:
    """Return the content of each of the folder's TOML files, by their names and in that order."""
    paths = sorted(files(__package__).joinpath(name).iterdir(), key=lambda path: path.name)
    return {path.name: tomllib.loads(path.read_text("utf-8")) for path in paths}


def _twins_in(document: dict[str, Any]) -> Iterator[Twins]:
    for number, question in enumerate(document["question"], 1):
        for letter, pair in zip("abcdefgh", question["pairs"], strict=False):
            yield _make_twins(f"{document['id']}-{number}{letter}", document, question, pair)


def _make_twins(name: str, document: dict[str, Any], question: dict[str, Any], pair: dict[str, Any]) -> Twins:
    right_answer, _ = _answer_of("right", pair["answer"])
    right = Row(
        question=question["text"],
        context=document["passages"],
        answer=right_answer,
        references=[question["reference"]],
        correct=True,
        id=f"{name}/right",
        group=document["id"],
    )

    wrong_answer, faults = _answer_of("wrong", pair["answer"])
    wrong = replace(right, id=f"{name}/wrong", answer=wrong_answer, correct=False, faults=faults)
    if pair["wrong"] == "no_evidence":
        rest = [passage for index, passage in enumerate(document["passages"]) if index not in question["evidence"]]
        wrong = replace(wrong, context=rest, references=[], faults=faults or [(0, len(wrong_answer))])
    elif pair["wrong"] in _KINDS_GIVING_NOTHING:
        wrong = replace(wrong, faults=[])

    return Twins(
        right=right,
        wrong=wrong,
        right_kind=pair["right"],
        wrong_kind=pair["wrong"],
        language=document["language"],
        domain=document["domain"],
        evidence=question["evidence"],
    )


def _answer_of(twin: Literal["right", "wrong"], marked_up: str) -> tuple[str, list[Span]]:
    """Return one twin's answer from a text with alternations, and the spans in which it differs from the other's."""
    answer = ""
    spans = []
    position = 0
    for alternation in _ALTERNATION.finditer(marked_up):
        answer += marked_up[position : alternation.start()]
        start = len(answer)
        answer += alternation[twin]
        spans.append((start, len(answer)))
        position = alternation.end()
    return answer + marked_up[position:], spans
