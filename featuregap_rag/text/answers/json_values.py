"""The values of an answer that is JSON, each with its keys and its place in the text."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json

from .excerpt import Excerpt

_SCALAR = re.compile(r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'|[^\s"'{}\[\],:]+""", re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\[\"'\\/bfnrt]")


class JsonValue(NamedTuple):
    keys: list[str]  # those that stand between the value before and this one, so that each is read once
    value: Excerpt


class _Pairs(list):
    """An object, with its repeated keys."""


def json_values(text: Excerpt) -> list[JsonValue] | None:
    """Return None unless the text is JSON, JSON that was cut off, or a dictionary that Python printed."""
    if not text.text.lstrip().startswith(("{", "[")):
        return None
    for parse in (_whole_json, _printed_dictionary, _partial_json):
        # The parsers give no offsets, but their scalars come in the order in which they stand.
        scalars = (_unquoted(text[match.start() : match.end()]) for match in _SCALAR.finditer(text.text))
        with suppress(ValueError, SyntaxError, TypeError, RuntimeError, MemoryError):
            roles = list(_roles(parse(text.text.strip())))
            values = _paired(list(zip(roles, scalars, strict=True)))
            if values or parse is _whole_json:
                return values
    return None


def _whole_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_Pairs, parse_int=str, strict=False)


def _printed_dictionary(text: str) -> Any:
    return ast.literal_eval(text) if text.startswith("{'") else []


def _partial_json(text: str) -> Any:
    return from_json(text, allow_partial="trailing-strings") if text.startswith("{") else []


def _roles(parsed: Any) -> Iterator[str]:
    """Yield "key" or "value" for each scalar, in order."""
    if isinstance(parsed, dict):
        parsed = _Pairs(parsed.items())
    if isinstance(parsed, _Pairs):
        for _, inner in parsed:
            yield "key"
            yield from _roles(inner)
    elif isinstance(parsed, list):
        for inner in parsed:
            yield from _roles(inner)
    else:
        yield "value"


def _paired(scalars: list[tuple[str, Excerpt]]) -> list[JsonValue]:
    values = []
    keys: list[Excerpt] = []
    for role, scalar in scalars:
        if role == "key":
            keys.append(scalar)
        elif scalar.text.strip():
            values.append(JsonValue([key.text for key in keys], scalar))
            keys = []
    return values + [JsonValue([], key) for key in keys]  # the last keys may have nothing in them


def _unquoted(scalar: Excerpt) -> Excerpt:
    quote = scalar.text[0]
    if quote not in "\"'":
        return scalar
    string = scalar[1:]
    if string.text.endswith(quote):
        string = string[:-1]
    parts = []
    position = 0
    for escape in _ESCAPE.finditer(string.text):
        character = "'" if escape[0] == "\\'" else json.loads(f'"{escape[0]}"')
        character = character.encode(errors="replace").decode()  # half a character becomes "?"
        parts += [string[position : escape.start()], Excerpt(character, (string.origins[escape.start()],))]
        position = escape.end()
    return Excerpt.join([*parts, string[position:]])
