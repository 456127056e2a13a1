"""Where in an answer each of its writer's tokens stands."""

import codecs
import json
import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import count, pairwise

from .logprobs import TokenLogprob
from .words import Span

_MOST_CHARS_TO_MATCH = 10_000  # matching takes their square
_ESCAPED_BYTES = re.compile(r"(?:bytes:)?((?: |\\x[0-9a-f]{2})*\\x[0-9a-f]{2})")  # OpenAI's part of a character
_SPACE_MARKS = "▁ĠĊ"  # how vocabularies write white space
_BROKEN = "\ufffd"  # what Ollama gives for a part of a character, in its bytes too
_MOST_BYTES = 4  # of one character
# As they are, and inside a JSON string.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda character: json.dumps(character, ensure_ascii=False)[1:-1],
    lambda character: json.dumps(character)[1:-1],
)

Places = dict[int, int]  # from a place in what the tokens spell to a place in the answer


def aligned(tokens: Sequence[TokenLogprob], answer: str) -> tuple[list[Span], list[float]]:
    """Return the span and the log-probability of each token that stands in the answer.

    The tokens may also spell reasoning, or the JSON that the answer came out of.
    """
    spelled, spelled_spans = _spelled(tokens)
    places = _places(spelled, answer)
    spans = []
    logprobs = []
    for token, (start, end) in zip(tokens, spelled_spans, strict=True):
        inside = [places[place] for place in range(start, end) if place in places]
        if inside:
            spans.append((inside[0], inside[-1] + 1))
            logprobs.append(token.logprob)
    return spans, logprobs


def _spelled(tokens: Sequence[TokenLogprob]) -> tuple[str, list[Span]]:
    """Return the tokens' text and each one's span in it. A part of a character has the span of the whole."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = []
    spans = []
    length = 0
    for token in tokens:
        raw = _bytes_of(token)
        piece = decoder.decode(raw) if raw else token.token
        spans.append((length, length + max(len(piece), bool(raw))))
        pieces.append(piece)
        length += len(piece)
    return "".join(pieces), spans


def _bytes_of(token: TokenLogprob) -> bytes:
    if token.bytes:
        return bytes(byte & 255 for byte in token.bytes)
    escaped = _ESCAPED_BYTES.fullmatch(token.token)
    return escaped[1].encode().decode("unicode_escape").encode("latin-1") if escaped else b""


def _places(spelled: str, answer: str) -> Places:
    """Find the answer as it is, then without white space and with JSON's escapes, and then piece by piece."""
    bare = answer.strip()
    bare_start = answer.index(bare)
    found = spelled.rfind(bare)
    if found >= 0:
        return dict(zip(range(found, found + len(bare)), count(bare_start)))

    spelled_places = _solid_places(spelled)
    solid = "".join(spelled[place] for place in spelled_places)
    for spell in _SPELLINGS:
        forms = {character: spell(character).strip() for character in set(bare)} | dict.fromkeys(_SPACE_MARKS, "")
        found = solid.rfind("".join(forms[character] for character in bare))
        if found >= 0:
            origins = (place for place, character in enumerate(bare, bare_start) for _ in forms[character])
            return dict(zip(spelled_places[found:], origins, strict=False))

    spelled_places = spelled_places[-_MOST_CHARS_TO_MATCH:]
    answer_places = _solid_places(answer)[:_MOST_CHARS_TO_MATCH]
    matched = _matched(solid[-_MOST_CHARS_TO_MATCH:], "".join(answer[place] for place in answer_places))
    return {spelled_places[source]: answer_places[target] for source, target in matched.items()}


def _solid_places(text: str) -> list[int]:
    return [place for place, character in enumerate(text) if not (character.isspace() or character in _SPACE_MARKS)]


def _matched(spelled: str, answer: str) -> Places:
    """Pair the runs that both texts share. Broken characters stand for those of the answer in the same gap."""
    shortest = 1 if _BROKEN in spelled else 3
    blocks = SequenceMatcher(None, spelled, answer, autojunk=len(answer) > 1000).get_matching_blocks()
    places: Places = {}
    for (source, target, size), (next_source, next_target, _) in pairwise([(0, 0, 0), *blocks]):
        if size >= shortest:
            places.update(zip(range(source, source + size), count(target)))
        missing = [place for place in range(target + size, next_target) if not answer[place].isascii()]
        broken = [place for place in range(source + size, next_source) if spelled[place] == _BROKEN]
        if 0 < len(missing) <= len(broken):
            broken = broken[-_MOST_BYTES * len(missing) :]
            places.update((place, missing[index * len(missing) // len(broken)]) for index, place in enumerate(broken))
    return places
