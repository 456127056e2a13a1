"""A cell's value as text, or as a list of texts."""

import json
import re
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from .literals import opens_a_list, parse, unpacked
from .names import plain
from .records import BadRow

# Where an object keeps its text, or the object that does.
_PASSAGE_KEYS = (
    "page_content text content document_content passage_text paragraph_text chunk_text passage chunk body snippet "
    "context document node text_resource kwargs"
)
_ANSWER_KEYS = "answer text content response output result value message choices kwargs"
_TABLE_RULE = re.compile(r"-{3}:? ?\||\| ?:?-{3}|^\|.*\|\s*$", re.MULTILINE)
_DEEPEVAL_SOURCE = re.compile(r"\Adeepeval_source=.*?,deepeval_context=", re.DOTALL)
_RAGAS_NO_ANSWER = re.compile(r"the answer to (the )?given question is not present in (the )?context\.?", re.IGNORECASE)


def text_of(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if not isinstance(value, str | int | Decimal | date | time | timedelta):
        raise BadRow(f"must be text, not {type(value).__name__}")
    text = str(value).replace("\r\n", "\n").strip()
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadRow("is not valid UTF-8; save the file as UTF-8") from None
    return text


def has_text(value: dict[str, Any]) -> bool:
    return _text_key(value, _ANSWER_KEYS) is not None


def answer_of(value: Any) -> str:
    """Return a cell's answer. An object with no text field is a structured answer, and is scored as its JSON."""
    while isinstance(value, dict | list):
        if isinstance(value, list):
            if len(value) != 1:
                raise BadRow(f"is a list of {len(value)} items, not one text; choose with --column answer=NAME[0]")
            value = value[0]
        else:
            key = _text_key(value, _ANSWER_KEYS)
            value = json.dumps(value, ensure_ascii=False, default=str) if key is None else value[key]
    return text_of(value)


def passages_in(value: Any, joiner: str | None = None) -> list[str]:
    """Blank passages too, so that a list beside them stays aligned."""
    value = _listed(value)
    if isinstance(value, str) and joiner and not _TABLE_RULE.search(value):
        value = value.split(joiner)
    if isinstance(value, dict) and isinstance(value.get("title"), list) and isinstance(value.get("sentences"), list):
        value = [list(pair) for pair in zip(value["title"], value["sentences"], strict=False)]  # HotpotQA, by column
    return [_DEEPEVAL_SOURCE.sub("", text) for text in _texts(value, _PASSAGE_KEYS, "context")]


def references_in(value: Any) -> list[str] | None:
    """An empty list says that the context holds no answer; None says nothing."""
    value = _listed(value)
    texts = [text for text in _texts(value, _ANSWER_KEYS, "references") if text]
    if texts:
        return [text for text in texts if not _RAGAS_NO_ANSWER.fullmatch(text)]
    return [] if value == [] or (isinstance(value, dict) and value.get("text") == []) else None


def _listed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not opens_a_list(text):
        found = unpacked(text, lists=False)
        is_listing = isinstance(found, dict) and isinstance(found.get("text", found.get("sentences")), list)
        return found if is_listing else value  # other JSON is a passage as it stands
    if text.startswith("[[") and not re.match(r"""\[[\[\s]*+(?:['"{]|\])""", text):
        return value  # a wiki link
    try:
        return parse(text)
    except BadRow:
        raise
    except ValueError:
        raise BadRow("opens like a list but is not a whole one; was it cut short? Write it as a JSON list") from None


def _texts(value: Any, keys: str, field: str) -> Iterator[str]:
    match value:
        case [str(title), [*sentences]] if field == "context" and all(isinstance(line, str) for line in sentences):
            yield text_of(f"{title}\n{' '.join(line.strip() for line in sentences)}")  # as HotpotQA keeps a passage
        case [*items]:
            for item in items:
                yield from _texts(item, keys, field)
        case dict():
            key = _text_key(value, keys)
            if key is None:
                found = ", ".join(repr(str(key)[:30]) for key in list(value)[:8])
                raise BadRow(f"holds objects with the keys {found}; name the text with --column {field}=NAME.KEY")
            yield from _texts(value[key], keys, field)
        case _:
            yield "" if value is None else text_of(value)


def _text_key(value: dict[Any, Any], keys: str) -> Any:
    own = {plain(str(key)): key for key, item in value.items() if item is not None}
    return next((own[key] for key in keys.split() if key in own), None)
