"""Values that come with a name: the fields of JSON, and the cells of a table's row."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from .citations import SOURCE_TITLE, could_be_reference
from .excerpt import Excerpt
from .language import Language
from .words import content_stems

_SCALAR = re.compile(r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'|[^\s"'{}\[\],:]+""", re.DOTALL)
_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\[\"'\\/bfnrt]")
_ANSWER_NAME = re.compile(
    r"(?:final |short |direct |generated )?(?:answer|response|reply|result|output|text|content|message|summary"
    r"|value|data|item|action input|detail|field|finding|completion|choice|statement|claim|fact)s?(?: text)?"
)
_SOURCE_NAME = re.compile(r".*\b(?:source|citation|cited|reference|document|doc|chunk|page|url|file|filename)s?\b.*")
# Fields about the reply itself, with the values that they may have and still claim nothing.
_ABOUT_THE_REPLY = re.compile(
    r"(?:confidence|certainty|relevance|score)(?: score| level)?=(?:[01]?\.\d+|[01]|\d+%|(?:very )?(?:high|medium|low))"
    r"|status=(?:ok|success|200|answered|complete|completed)|role=assistant|(?:finish|stop) reason=\w+"
    r"|(?:type|format|kind)=(?:text|answer|final|final_answer|message|markdown)|lang(?:uage)?=\w\w|(?:index|#)=\d\d?"
    r"|(?:is |has |needs )?(?:success|ok|error|answerable|answered|grounded|found|answer found|clarification"
    r"|follow ?up)(?: needed)?=(?:true|false)"
    r"|(?:has answer|[\w ]*\b(?:in|by|from) (?:context|documents?|sources?))=(?:true|false)"
    r"|(?:follow ?up|related|suggested)[\w ]*=.*\?"
)
_LONGEST_NAME, _MOST_NAMES = 80, 4  # a label is repeated for every row

#: The names that lead to a value, outermost first, and the value.
Field = tuple[tuple[str, ...], Excerpt]


def json_fields(text: Excerpt) -> list[Field] | None:
    """None unless the text is one object or array: JSON, JSON that was cut off, or a dictionary that Python printed."""
    if not text.text.lstrip().startswith(("{", "[")):
        return None
    for parse in (_whole_json, _printed_dictionary, _partial_json):
        # The parsers give no offsets, but their scalars come in the order in which they stand.
        scalars = (text[slice(*each.span())] for each in _SCALAR.finditer(text.text))
        with suppress(ValueError, SyntaxError, TypeError, RuntimeError, MemoryError):
            fields = list(_leaves(parse(text.text.strip()), (), scalars))
            passed_over = next(scalars, None)
            if passed_over is None and (fields or parse is _whole_json):
                return fields
    return None


def _whole_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_Pairs, parse_int=str, strict=False)


def _printed_dictionary(text: str) -> Any:
    return ast.literal_eval(text) if text.startswith("{'") else []


def _partial_json(text: str) -> Any:
    return from_json(text, allow_partial="trailing-strings") if text.startswith("{") else []


class _Pairs(list):
    """An object, with its repeated keys."""


def is_about_the_reply(name: str, value: str) -> bool:
    return bool(_ABOUT_THE_REPLY.fullmatch(f"{name.strip()}={value.strip(' .')}".casefold()))


def label_of(names: tuple[str, ...], value: str, question: str) -> str | None:
    """What to read before the value; None if the value is about the reply or its sources, and not its subject."""
    names = tuple(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name[:_LONGEST_NAME]).strip() for name in names[-_MOST_NAMES:])
    last = names[-1].casefold() if names else ""
    language = Language.of(question)
    if set(content_stems(last, language)).isdisjoint(content_stems(question, language)):
        cites = any(_SOURCE_NAME.fullmatch(name.casefold()) or SOURCE_TITLE.fullmatch(name) for name in names)
        if (cites and could_be_reference(value)) or is_about_the_reply(last, value):
            return None
    if value.strip() == question.strip():
        return None
    label = " ".join(name for name in names if name and not _ANSWER_NAME.fullmatch(name.casefold()))
    return f"{label}: " if label else ""


def _leaves(value: Any, names: tuple[str, ...], scalars: Iterator[Excerpt]) -> Iterator[Field]:
    if isinstance(value, _Pairs | dict):
        for name, inner in value.items() if isinstance(value, dict) else value:
            next(scalars)
            yield from _leaves(inner, (*names, str(name)), scalars)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, names, scalars)
    else:
        scalar = next(scalars)
        if (quote := scalar.text[0]) in "\"'":
            scalar = _unescaped(scalar[1 : -1 if scalar.text[1:].endswith(quote) else None])
        yield names, Excerpt() if value is None else scalar


def _unescaped(string: Excerpt) -> Excerpt:
    parts, position = [], 0
    for escape in _ESCAPE.finditer(string.text):
        character = ("'" if escape[0] == "\\'" else json.loads(f'"{escape[0]}"')).encode(errors="replace").decode()
        parts += [string[position : escape.start()], Excerpt(character, (string.origins[escape.start()],))]
        position = escape.end()
    return Excerpt.join([*parts, string[position:]])
