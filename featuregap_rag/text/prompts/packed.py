"""A question and passages that an app or a tool sent as JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..words import Span
from .marks import ABOUT_CONTEXT

_QUESTION = re.compile(r"(?i)(?:\w{1,9}_)?(?:question|query|input)")
_CONTEXT = re.compile(f"{ABOUT_CONTEXT.pattern}|docs|chunks|hits|matches", re.IGNORECASE)
_VALUE = re.compile(r"[^\s,:]")


def packed_question(text: str) -> Span | None:
    fields = _members(text, "{")
    return next(
        ((start + 1, end - 1) for name, (start, end) in fields if _QUESTION.fullmatch(name) and text[start] == '"'),
        None,
    )


def packed_passages(text: str) -> list[Span] | None:
    """What the fields that are named as a context hold. None unless the text is such an object."""
    named = [span for name, span in _members(text, "{") if _CONTEXT.search(name)]
    return [each for span in named for each in _items(text, span)] if named or packed_question(text) else None


def packed_results(text: str) -> list[Span] | None:
    """A tool's list, or the list of results in its object with any text beside it; else the object whole."""
    if not (fields := _members(text, "{")):
        return [span for _, span in _members(text, "[")] or None
    lists = {span for name, span in fields if _CONTEXT.search(name) and text[span[0]] == "["}
    beside = {span for name, span in fields if not _QUESTION.fullmatch(name) and " " in text[slice(*span)]}
    return [each for span in sorted(lists | beside) for each in _items(text, span)] if lists else [(0, len(text))]


def _items(text: str, span: Span) -> list[Span]:
    return [each for _, each in _members(text, "[", span[0])] if text[span[0]] == "[" else [span]


def unpacked(piece: str) -> str:
    """A value as a reader sees it, without quotes or escapes."""
    try:
        return "\n".join(_lines(json.loads(piece, parse_int=str, parse_float=str))).strip()
    except (ValueError, RecursionError):
        return piece


def _lines(value: Any, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        yield from (line for name, inner in value.items() for line in _lines(inner, f"{name}: "))
    elif isinstance(value, list):
        yield from (line for inner in value for line in _lines(inner, label))
    elif value not in (None, ""):
        yield f"{label}{value}"


def _members(text: str, bracket: str, start: int | None = None) -> list[tuple[str, Span]]:
    """The names and places of what an object or a list holds. Without `start`, it must be the whole text."""
    at, found = len(text) - len(text.lstrip()) if start is None else start, []
    if not text.startswith(bracket, at):
        return []
    at += 1
    try:
        while (mark := _VALUE.search(text, at)) and text[at := mark.start()] not in "]}":
            value, end = json.JSONDecoder().raw_decode(text, at)
            found.append((value, (at, end)))
            at = end
    except (ValueError, RecursionError):
        return []
    if start is None and text[at + 1 :].strip():
        return []
    if bracket == "[":
        return [("", span) for _, span in found]
    return [(str(name), span) for (name, _), (_, span) in zip(found[::2], found[1::2], strict=False)]
