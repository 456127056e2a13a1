"""Which passages a claim's citations point to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from ..words import WORD, Span
from .citations import ADDRESS, OWN_NUMBER, POINTER

_BRACKETED = re.compile(r"[\[(【（]([^\[\]()【】（）\n]{3,160})[\])】）]")
_NAME = re.compile(r"(?<![\w/-])(?:[\w/-]+(?:\.[A-Za-z][\w/-]*)+|[A-Za-z]+(?:[_:/-][^\W_]+)*[_:/-]\d+)")
_CODE = re.compile(r"`[^`\n]+`")
_TRAILING = re.compile(
    r"(?:[ .,;:!?。*_⁰¹²³⁴-⁹]|[\[(【（]+[^\[\]()【】（）\n]{1,160}[\])】）]+|<(\w+)>[^<>]{1,20}</\1>)*"
)
_FOOTNOTE = re.compile(r"^\W{0,3}\[?\^?(\d{1,3})[\].:]+ *(\S.{0,300})", re.MULTILINE)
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
    """Return the names of the files in a text, without their folders, which a citation may leave out."""
    names = set()
    for address in ADDRESS.findall(text):
        path = address.partition("#")[0].rstrip("/.,;")
        names.add(path.rpartition("/")[2].casefold())
    return names


def cited_by(answer: str, claims: Sequence[Span], passages: Sequence[str]) -> Iterator[list[int]]:
    """Yield for each claim the passages that are named in it, before it on its line, or straight after it."""
    named_by = _Names(passages)
    numbered = _numbered(answer, claims, passages, named_by)
    # The passages of a context that came as one string cannot be counted.
    is_one_string = len(passages) == 1 and "\n" in passages[0]
    unknown = [0] if is_one_string else [NOWHERE]
    for text in _with_citations(answer, claims):
        cited = set()
        for citation in _BRACKETED.findall(text):
            cited.update(named_by(citation))
        for number in _numbers(text):
            cited.update(numbered.get(number, unknown))
        yield sorted(cited)


def _with_citations(answer: str, claims: Sequence[Span]) -> Iterator[str]:
    """Yield each claim's text, with what stands before it on its line and the citations that follow it."""
    starts = [*(start for start, _ in claims), len(answer)]
    read = 0
    for (start, end), next_start in zip(claims, starts[1:], strict=True):
        line_start = answer.rfind("\n", read, start) + 1
        first = min(max(read, line_start), start)
        trailing = _TRAILING.match(answer, end, max(next_start, end))
        read = trailing.end() if trailing else end
        yield answer[first:read]


def _numbered(answer: str, claims: Sequence[Span], passages: Sequence[str], named_by: _Names) -> dict[int, list[int]]:
    """Return the passages that each number means: by the answer's list of sources, their own numbers, or counting."""
    numbered: dict[int, list[int]] = {}
    own: list[str] = []
    for index, passage in enumerate(passages):
        own = OWN_NUMBER.findall(passage) or own[-1:]  # a source may have several paragraphs
        for number in own:
            numbered.setdefault(int(number), []).append(index)
    if not numbered:
        first_number = 0 if 0 in _numbers(answer) else 1
        numbered = {first_number + index: [index] for index in range(len(passages))}
    claims_end = max((end for _, end in claims), default=0)
    for number, entry in _FOOTNOTE.findall(answer, claims_end):
        named = named_by(entry)
        if named:
            numbered[int(number)] = named
    return numbered


def _numbers(text: str) -> Iterator[int]:
    """Yield the numbers that the text cites, with each range spelled out."""
    for pointer in POINTER.finditer(_CODE.sub("", text)):
        listed = unicodedata.normalize("NFKC", pointer["bare"] or pointer["named"] or pointer["raised"][:3])
        for first, last in re.findall(r"(\d+)(?:\s?[–-]\s?(\d+))?", listed):
            highest = max(int(last or 0), int(first))
            yield from range(int(first), highest + 1)[:_MOST_IN_A_RANGE]
