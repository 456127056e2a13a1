"""A context cut into prose and the fields of JSON records, such as a tool returns."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_OBJECT_START = re.compile(r"""\{\s*+(?:"[^"\n]{1,200}"|'[^'\n]{1,200}')\s*+:""")
_TOKEN = re.compile(
    rf"[\s,]*+(?:(?P<string>{_STRING})(?P<colon>\s*+:)?"
    r"|(?P<bare>-?\d[\d.eE+-]*|(?i:true|false|null|none)\b)|(?P<bracket>[{}\[\]]))"
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LONGEST_CELL = 120  # characters; a longer value is read as prose


class Field(NamedTuple):
    """A value of a record. The fields of one object have the same `row`."""

    row: int
    key: str
    value: str
    is_quoted: bool


def parts_of(context: str) -> Iterator[str | Field]:
    """Yield the context's prose and fields, in order. JSON that is cut off, or that Python printed, is read too."""
    position = 0
    while start := _OBJECT_START.search(context, position):
        yield context[position : start.start()]
        parts, position = _read_object(context, start.start())
        yield from parts
    yield context[position:]


def key_words(key: str) -> str:
    """Return a key as words. One in camelCase is also kept whole, since an answer may name it."""
    words = _HUMP.sub(" ", key)
    return key if words == key else f"{key} {words.lower()}"


def _read_object(context: str, position: int) -> tuple[list[str | Field], int]:
    """Return the parts of the object that starts here, and where it ends or stops being JSON."""
    parts: list[str | Field] = []
    row = position
    key = ""
    depth = 0
    while token := _TOKEN.match(context, position):
        position = token.end()
        if token["colon"]:
            key = _unquoted(token["string"])
        elif token["bracket"] == "{":
            depth += 1
            row = position
            parts.append(Field(row, "", key_words(key), True))  # the key of an object names its row
            key = ""
        elif token["bracket"] == "}":
            depth -= 1
            row = position
            key = ""
            if not depth:
                break
        elif token["bare"]:
            parts.append(Field(row, key, token["bare"], False))
            key = _key_of_next(context, position, key)
        elif token["string"]:
            value = _unquoted(token["string"])
            if len(value) > _LONGEST_CELL:
                parts.append(f"{key_words(key)}: {value}")
            else:
                parts.append(Field(row, key, value, True))
            key = _key_of_next(context, position, key)
    if key:
        parts.append(key_words(key))
    return parts, position


def _key_of_next(context: str, position: int, key: str) -> str:
    """Return the key again if another value of its list follows."""
    token = _TOKEN.match(context, position)
    is_value = token and not (token["colon"] or token["bracket"])
    return key if is_value else ""


def _unquoted(string: str) -> str:
    if "\\" in string:
        with suppress(ValueError):
            return json.loads(f'"{string[1:-1]}"', strict=False).encode(errors="replace").decode()
    return string[1:-1]
