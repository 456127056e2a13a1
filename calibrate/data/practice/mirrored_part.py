"""The practice set's mirrored part: documents in two versions, where what is right in one is wrong in the other.

The answer alone therefore says nothing about its label. Version 1 takes the first side of every mark, in passages and
answers alike, and version 2 the second. A question with `second_declines` has no answer in version 2.
"""

from dataclasses import dataclass
from typing import Any

from . import read_folder
from .natural_part import MARK, NaturalQuestion, questions_in, right_side


@dataclass(frozen=True)
class MirroredDocument:
    name: str
    file_number: int  # files with later numbers were written later
    versions: tuple[list[NaturalQuestion], list[NaturalQuestion]]


def mirrored_documents() -> list[MirroredDocument]:
    """Return every document, in the order of the files."""
    documents = []
    for file_name, content in read_folder("mirrored").items():
        for document in content["document"]:
            versions = (_first_version(document), _first_version(_with_sides_swapped(document)))
            documents.append(MirroredDocument(document["id"], int(file_name[:2]), versions))
    return documents


def _first_version(document: dict[str, Any]) -> list[NaturalQuestion]:
    passages = [right_side(passage) for passage in document["passages"]]
    return list(questions_in(document | {"passages": passages}, batch=None))


def _with_sides_swapped(document: dict[str, Any]) -> dict[str, Any]:
    passages = [_swapped(passage) for passage in document["passages"]]
    questions = []
    for question in document["question"]:
        reply = {"reply": "decline"} if question.get("second_declines") else {}
        questions.append(question | reply | {"answer": _swapped(question["answer"])})
    return document | {"passages": passages, "question": questions}


def _swapped(marked: str) -> str:
    return MARK.sub(lambda mark: "<<{1}||{0}>>".format(*mark[1].split("||")), marked)
