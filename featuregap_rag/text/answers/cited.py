"""Which passages a claim's citations point to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from ..words import WORD, Span
from .citations import ADDRESS, PASSAGE, POINTER

_BRACKETED = re.compile(r"[\[(【（]([^\[\]()【】（）\n]{3,160})[\])】）]")
_NAME = re.compile(r"(?<![\w/-])(?:[\w/-]+(?:\.[A-Za-z][\w/-]*)+|[A-Za-z]+(?:[_:/-][^\W_]+)*[_:/-]\d+)")
_CODE = re.compile(r"`[^`\n]+`")
_TRAILING = re.compile(
    r"(?:[ .,;:!?。*_⁰¹²³⁴-⁹]|[\[(【（]+[^\[\]()【】（）\n]{1,160}[\])】）]+|<(\w+)>[^<>]{1,20}</\1>)*"
)
_FOOTNOTE = re.compile(r"^\W{0,3}\[?\^?(\d{1,3})[\].:]+ *(\S.{0,300})", re.MULTILINE)
# A line such as "[3] Smith, 2001" inside a passage is its own bibliography.
_OWN_NUMBER = re.compile(
    rf"(?:\A\W?\[(?=\d+\])|^\W{{0,4}}{PASSAGE}(?: (?:id|index)=|[ _#])\W?)(\d{{1,3}})\b", re.IGNORECASE | re.MULTILINE
)
_MOST_IN_A_RANGE = 20

NOWHERE = -1  # a number or a file that no passage has


class _Names:
    """The passages that show a file's name, an address or an id, in their metadata or their title."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._passages = passages
        self._showing = cache(self._find)

    def __call__(self, citation: str) -> list[int]:
        found = [index for name in _NAME.findall(citation) if len(name) > 4 for index in self._showing(name)]
        files = _files_in(citation)
        # Passages that show no file's name may have been given without the metadata that the writer saw.
        return [NOWHERE] if not found and files and self._files and files.isdisjoint(self._files) else found

    @cached_property
    def _files(self) -> set[str]:
        return {name for passage in self._passages for name in _files_in(passage)}

    @cached_property
    def _by_word(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for index, passage in enumerate(self._passages):
            for word in set(WORD.findall(passage)):
                found[word].append(index)
        return found

    def _find(self, name: str) -> list[int]:
        pattern = re.compile(rf"{re.escape(name)}(?<![\w-]{re.escape(name)})(?![\w-])")
        fewest = min((self._by_word.get(word, []) for word in WORD.findall(name)), key=len)
        return [index for index in fewest if pattern.search(self._passages[index])]


def _files_in(text: str) -> set[str]:
    """Without their folders, which a citation may leave out."""
    return {each.partition("#")[0].rstrip("/.,;").rpartition("/")[2].casefold() for each in ADDRESS.findall(text)}


def cited_by(answer: str, claims: Sequence[Span], passages: Sequence[str]) -> Iterator[list[int]]:
    """For each claim, the passages that are named in it, before it on its line, or straight after it."""
    named_by, done = _Names(passages), 0
    numbered = _numbered(answer, claims, passages, named_by)
    # The passages of a context that came as one string cannot be counted.
    otherwise = [0] if len(passages) == 1 and "\n" in passages[0] else [NOWHERE]
    for (start, end), (following, _) in zip(claims, [*claims[1:], (len(answer), 0)], strict=True):
        trailing = _TRAILING.match(answer, end, max(following, end))
        first = min(max(done, answer.rfind("\n", done, start) + 1), start)
        done = trailing.end() if trailing else end
        text = answer[first:done]
        named = [index for each in _BRACKETED.findall(text) for index in named_by(each)]
        found = (numbered.get(number, otherwise) for number in _numbers(text))
        yield sorted({*named, *(index for each in found for index in each)})


def _numbered(answer: str, claims: Sequence[Span], passages: Sequence[str], named_by: _Names) -> dict[int, list[int]]:
    """By the answer's own list of sources, by the numbers that the passages carry, or else by counting."""
    numbered: dict[int, list[int]] = {}
    own: list[str] = []
    for index, passage in enumerate(passages):
        own = _OWN_NUMBER.findall(passage) or own[-1:]  # a source may have several paragraphs
        for number in own:
            numbered.setdefault(int(number), []).append(index)
    if not numbered:
        numbered = {number: [at] for number, at in enumerate(range(len(passages)), 0 not in _numbers(answer))}
    for number, entry in _FOOTNOTE.findall(answer, max((end for _, end in claims), default=0)):
        if named := named_by(entry):
            numbered[int(number)] = named
    return numbered


def _numbers(text: str) -> Iterator[int]:
    for pointer in POINTER.finditer(_CODE.sub("", text)):
        listed = unicodedata.normalize("NFKC", pointer["bare"] or pointer["named"] or pointer["raised"][:3])
        for first, last in re.findall(r"(\d+)(?:\s?[–-]\s?(\d+))?", listed):
            yield from range(int(first), max(int(last or 0), int(first)) + 1)[:_MOST_IN_A_RANGE]
