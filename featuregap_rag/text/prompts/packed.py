"""A question and passages that an app or a tool sent as JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..words import Span
from .marks import CONTEXT_KEY

_QUESTION = re.compile(r"(?i)(?:\w{1,9}_)?(?:question|query|input)")
_VALUE = re.compile(r"[^\s,:]")


def packed_question(text: str) -> Span | None:
    """Return where the question's text stands in a JSON object, inside its quotes."""
    for name, (start, end) in _fields(text):
        if _QUESTION.fullmatch(name) and text[start] == '"':
            return start + 1, end - 1
    return None


def packed_passages(text: str) -> list[Span] | None:
    """Return the passages in the fields that are named as a context, or None unless the text is such an object."""
    values = [span for name, span in _fields(text) if CONTEXT_KEY.search(name)]
    if not (values or packed_question(text)):
        return None
    return _items(text, values)


def packed_results(text: str) -> list[Span] | None:
    """Return a tool's list, or the results in its object with any text beside them; else the object whole."""
    fields = _fields(text)
    if not fields:
        return [span for _, span in _whole(text, "[")] or None
    lists = {span for name, span in fields if CONTEXT_KEY.search(name) and text[span[0]] == "["}
    if not lists:
        return [(0, len(text))]
    beside = {span for name, span in fields if not _QUESTION.fullmatch(name) and " " in text[slice(*span)]}
    return _items(text, sorted(lists | beside))


def _items(text: str, values: list[Span]) -> list[Span]:
    """Return the values, with each list replaced by its items."""
    items = []
    for start, end in values:
        if text[start] == "[":
            members, _ = _members(text, start)
            items += [span for _, span in members]
        else:
            items.append((start, end))
    return items


def unpacked(piece: str) -> str:
    """Return a JSON value as a reader sees it, without quotes or escapes."""
    try:
        return "\n".join(_lines(json.loads(piece, parse_int=str, parse_float=str))).strip()
    except (ValueError, RecursionError):
        return piece


def _lines(value: Any, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _lines(inner, f"{name}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, label)
    elif value not in (None, ""):
        yield f"{label}{value}"


def _fields(text: str) -> list[tuple[str, Span]]:
    """Return each field's name and the place of its value, if the text is a JSON object."""
    members = _whole(text, "{")
    return [(str(name), span) for (name, _), (_, span) in zip(members[::2], members[1::2], strict=False)]


def _whole(text: str, bracket: str) -> list[tuple[Any, Span]]:
    """Return the members of the object or list that is the whole text, or none."""
    start = len(text) - len(text.lstrip())
    if not text.startswith(bracket, start):
        return []
    members, end = _members(text, start)
    return [] if text[end:].strip() else members


def _members(text: str, start: int) -> tuple[list[tuple[Any, Span]], int]:
    """Return the keys and values in the bracket that opens at `start`, each with its place, and where it ends."""
    members: list[tuple[Any, Span]] = []
    end = start + 1
    while found := _VALUE.search(text, end):
        if found[0] in "]}":
            return members, found.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.start())
        except (ValueError, RecursionError):
            return [], start
        members.append((value, (found.start(), end)))
    return members, end + 1
