"""Which passages a claim's citations point to."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from .words import Span

_PASSAGE = (
    r"(?:sources?|doc(?:ument)?s?|passages?|context|chunks?|excerpts?|snippets?|nodes?|refs?|references?|results?"
    r"|quellen?|dokument|fuentes?|documento|pasaje|источнике?|документе?|фрагменте?|来源|文档|段落|资料)"
)
_NUMBERS = r"\d{1,3}(?:\s?(?:[,;&–、-]|and)\s?\^?\d{1,3})*(?!\d)"
_POINTER = re.compile(
    rf"(?:[\[【]\[?(?:[\^#]|cite: ?|[SD](?=\d))?|<(?:sup|cite|ref)>)(?P<bare>{_NUMBERS})(?=[\]】†<]|:\d|, pp?\.)"
    rf"|(?<![a-z]){_PASSAGE}[ _#:-]{{0,2}}(?P<named>{_NUMBERS})"
    r"|(?:(?<=[.,;!?。])|(?<=[a-z]{{4}}))(?P<raised>[⁰¹²³⁴-⁹]+)",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"[\[(【（]([^\[\]()【】（）\n]{3,160})[\])】）]")
_NAME = re.compile(r"[\w/-]+(?:\.[A-Za-z][\w/-]*)+|[A-Za-z]+(?:[_:/-]\w+)*[_:/-]\d+")
_TRAILING = re.compile(
    r"(?:[ .,;:!?。*_⁰¹²³⁴-⁹]|[\[(【（]+[^\[\]()【】（）\n]{1,160}[\])】）]+|<(\w+)>[^<>]{1,20}</\1>)*"
)
_FOOTNOTE = re.compile(r"^\W{0,3}\[?\^?(\d{1,3})[\].:]+ *(\S.*)", re.MULTILINE)
_OWN_NUMBER = re.compile(rf"^\W?(?:\[(\d{{1,3}})\]|{_PASSAGE}(?: id=|[ _#])\W?(\d{{1,3}})\b)", re.I | re.MULTILINE)
_MOST_IN_A_RANGE = 20

NOWHERE = -1  # a number that no passage has


def cited_by(answer: str, claims: Sequence[Span], passages: Sequence[str]) -> Iterator[list[int]]:
    """For each claim, the passages that are named in it, before it on its line, or straight after it."""
    numbered, done = _numbered(answer, claims, passages), 0
    for (start, end), (following, _) in zip(claims, [*claims[1:], (len(answer), 0)], strict=True):
        trailing = _TRAILING.match(answer, end, max(following, end))
        first = min(max(done, answer.rfind("\n", done, start) + 1), start)
        done = trailing.end() if trailing else end
        text = answer[first:done]
        named = [index for each in _BRACKETED.findall(text) for index in _named(each, passages)]
        # The passages of a context that came as one string cannot be counted.
        is_one_string = len(passages) == 1 and "\n" in passages[0]
        found = (numbered.get(number, [0] if is_one_string else [NOWHERE]) for number in _numbers(text))
        yield sorted({*named, *(index for each in found for index in each)})


def _numbered(answer: str, claims: Sequence[Span], passages: Sequence[str]) -> dict[int, list[int]]:
    """By the answer's own list of sources, by the numbers that the passages carry, or else by counting."""
    own = {int(a or b): [index] for index, passage in enumerate(passages) for a, b in _OWN_NUMBER.findall(passage)}
    counted = own or {number: [index] for index, number in enumerate(range(0 not in _numbers(answer), 1000))}
    numbered = {number: each for number, each in counted.items() if each[0] < len(passages)}
    for number, entry in _FOOTNOTE.findall(answer, max((end for _, end in claims), default=0)):
        if named := _named(entry, passages):
            numbered[int(number)] = named
    return numbered


def _numbers(text: str) -> Iterator[int]:
    for pointer in _POINTER.finditer(text):
        listed = unicodedata.normalize("NFKC", pointer["bare"] or pointer["named"] or pointer["raised"][:3])
        for first, last in re.findall(r"(\d+)(?:\s?[–-]\s?(\d+))?", listed):
            yield from range(int(first), max(int(last or 0), int(first)) + 1)[:_MOST_IN_A_RANGE]


def _named(citation: str, passages: Sequence[str]) -> list[int]:
    """A file's name, an address or an id, which a passage shows in its metadata or its title."""
    names = [re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-])") for name in _NAME.findall(citation) if len(name) > 4]
    return [index for index, passage in enumerate(passages) if any(name.search(passage) for name in names)]
