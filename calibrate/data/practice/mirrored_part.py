"""The practice set's mirrored part: documents in two versions, where what is right in one is wrong in the other.

The answer alone therefore says nothing about its label. Version 1 takes the first side of every mark, in passages and
answers alike, and version 2 the second. A question with `second_declines` has no answer in version 2.
"""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from .natural_part import MARK, NaturalQuestion, questions_of, right_side


@dataclass(frozen=True)
class MirroredDocument:
    name: str
    file_number: int  # files with later numbers were written later
    versions: tuple[list[NaturalQuestion], list[NaturalQuestion]]


def mirrored_documents() -> list[MirroredDocument]:
    """Return every document, in the order of the files."""
    documents = []
    for path in sorted(files(__package__).joinpath("mirrored").iterdir(), key=lambda path: path.name):
        for document in tomllib.loads(path.read_text("utf-8"))["document"]:
            versions = (_first_version(document), _first_version(_with_sides_swapped(document)))
            documents.append(MirroredDocument(document["id"], int(path.name[:2]), versions))
    return documents


def _first_version(document: dict[str, Any]) -> list[NaturalQuestion]:
    passages = [right_side(passage) for passage in document["passages"]]
    return list(questions_of(document | {"passages": passages}))


def _with_sides_swapped(document: dict[str, Any]) -> dict[str, Any]:
    passages = [_swapped(passage) for passage in document["passages"]]
    questions = []
    for question in document["question"]:
        reply = {"reply": "decline"} if question.get("second_declines") else {}
        questions.append(question | reply | {"answer": _swapped(question["answer"])})
    return document | {"passages": passages, "question": questions}


def _swapped(marked: str) -> str:
    return MARK.sub(lambda mark: "<<{1}||{0}>>".format(*mark[1].split("||")), marked)
