"""A user's own text, as passages with facts to ask about."""

import os
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from featuregap_rag.errors import FeatureGapError, describe
from featuregap_rag.text.language import Language
from featuregap_rag.text.terms import terms_of
from featuregap_rag.text.words import sentence_spans

from .files.text_files import open_text
from .practice.corruptions import NAME_OR_NUMBER

_SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".text")
_PASSAGE_CHARS = 500
_PASSAGES_PER_CONTEXT = 3
_FACTS_PER_CONTEXT = 3
_MOST_CONTEXTS = 50
_MOST_FILES = 200
_READ_CHARS = 1_000_000
_SENTENCE_CHARS = range(20, 301)


class Fact(NamedTuple):
    name: str  # of its context
    passages: list[str]
    passage: int
    sentence: str
    value: str


def facts_in(documents: str | os.PathLike[str]) -> list[Fact]:
    """Return a sample of the names and numbers in a text file or a folder of them."""
    chance = random.Random(0)
    contexts = []
    files = _files(Path(documents))
    for number, path in enumerate(chance.sample(files, min(len(files), _MOST_FILES))):
        passages = list(_passages(_text(path)))
        starts = range(0, len(passages), _PASSAGES_PER_CONTEXT)
        contexts += [(f"document-{number}-{at}", passages[at : at + _PASSAGES_PER_CONTEXT]) for at in starts]
    found: list[list[Fact]] = []
    for name, passages in chance.sample(contexts, len(contexts)):
        if len(found) == _MOST_CONTEXTS:
            break
        facts = list(_facts(name, passages, chance))
        if facts:
            found.append(chance.sample(facts, min(len(facts), _FACTS_PER_CONTEXT)))
    if not found:
        raise FeatureGapError(f"{documents} has no sentence with a name or a number to ask about")
    return [fact for facts in found for fact in facts]


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise FeatureGapError(f"cannot read the documents {path}: there is no such file or folder")
    shown = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    listed = sorted(shown) if path.is_dir() else [path]
    files = [file for file in listed if file.suffix.casefold() in _SUFFIXES and file.is_file()]
    if not files:
        raise FeatureGapError(
            f"{path} holds no {', '.join(_SUFFIXES[:2])} or .rst text; save the documents as one of those"
        )
    return files


def _text(path: Path) -> str:
    try:
        with open_text(path) as file:
            return file.read(_READ_CHARS).replace("\r\n", "\n")
    except (OSError, UnicodeError) as error:
        raise FeatureGapError(f"cannot read {path}: {describe(error)}") from error


def _passages(text: str) -> Iterator[str]:
    """Paragraphs, with short ones joined to the next and long ones cut between sentences."""
    passage = ""
    for paragraph in re.split(r"\n\s*\n", text):
        paragraph = paragraph if "|" in paragraph else re.sub(r"\n(?=\w)", " ", paragraph.strip())  # wrapped lines
        start = 0
        for _, end in sentence_spans(paragraph):
            if end - start >= _PASSAGE_CHARS:
                yield f"{passage}\n{paragraph[start:end].strip()}".strip()[: 3 * _PASSAGE_CHARS]
                passage = ""
                start = end
        passage = f"{passage}\n{paragraph[start:].strip()}".strip()
        if len(passage) > _PASSAGE_CHARS // 5:
            yield passage[: 3 * _PASSAGE_CHARS]
            passage = ""
    if passage:
        yield passage


def _facts(name: str, passages: list[str], chance: random.Random) -> Iterator[Fact]:
    """Only values that stand once in the context, so that taking their passage away takes the evidence."""
    whole = "\n".join(passages)
    for index, passage in enumerate(passages):
        for sentence in (passage[start:end] for start, end in sentence_spans(passage)):
            terms = terms_of(sentence, Language.of(whole))
            numbers = [sentence[term.start : term.end] for term in terms if term.number is not None and term.start]
            values = [value for value in (*NAME_OR_NUMBER.findall(sentence), *numbers) if whole.count(value) == 1]
            if values and len(sentence) in _SENTENCE_CHARS:
                yield Fact(name, passages, index, sentence, chance.choice(values))
