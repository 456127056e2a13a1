"""A cell's value as text, as a list of texts or as a label."""

import ast
import json
import re
import warnings
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from .records import TOO_DEEP, BadRow

_CLEAR_LABELS = dict.fromkeys(["correct", "right", "pass", "passed", "good", "ok", "✓", "✔", "✅", "👍"], True)
_CLEAR_LABELS |= dict.fromkeys(["incorrect", "wrong", "fail", "failed", "bad", "✗", "✘", "❌", "👎"], False)
# Spreadsheets save TRUE and FALSE in their own language.
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "vero", "waar", "ja", "oui"], True)
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar", "nein", "non"], False)

_STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_LIST_OF_STRINGS = re.compile(rf"\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]", re.DOTALL)
_OPENS_A_LIST = re.compile(r"""\[\s*+(?:['"{\[]|\]$|Document\()""")
_TEXT_KEYS = ("page_content", "text", "content")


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


def texts_of(value: Any, separator: str | None = None) -> list[str]:
    """A list as it is, or as JSON, Python or NumPy wrote it into one cell. Other text is one item."""
    if isinstance(value, str):
        value = _parse_list(value.strip()) if _OPENS_A_LIST.match(value.strip()) else _split(value, separator)
    items = value if isinstance(value, list) else [value]
    return [text for item in items if item is not None and (text := text_of(_unwrap(item)))]


def label_of(value: Any, true_means_right: bool) -> bool | None:
    word = re.sub(r"(?<=^[01])[.,]0+$", "", text_of(value).casefold().rstrip(".\ufe0f"))
    if not word or word in _CLEAR_LABELS:
        return _CLEAR_LABELS.get(word)
    if word not in _TRUTHS:
        raise BadRow(f"holds {word[:40]!r}, which is neither right nor wrong; use yes or no")
    if not true_means_right:
        raise BadRow("could mark either right or wrong answers; if 1 or yes means right, add --column correct=NAME")
    return _TRUTHS[word]


def _split(text: str, separator: str | None) -> list[str]:
    return text.split(separator) if separator else [text]


def _parse_list(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about backslashes that escape nothing
            try:
                return json.loads(text, strict=False)
            except json.JSONDecodeError:
                if not _LIST_OF_STRINGS.fullmatch(text):
                    return _python_list(text)
                # One at a time: NumPy writes no commas, and Python would join such neighbours into one string.
                return [ast.literal_eval(item.replace("\n", r"\n")) for item in re.findall(_STRING, text, re.DOTALL)]
    except (RecursionError, MemoryError):
        raise BadRow(f"cannot be read: {TOO_DEEP}") from None
    except (ValueError, SyntaxError, TypeError):
        if text.startswith("[[") and not re.match(r"""\[++\s*['"{]""", text):
            return [text]  # a wiki link
        raise BadRow("opens like a list but is not a whole one; was it cut short? Write it as a JSON list") from None


def _python_list(text: str) -> Any:
    value = ast.literal_eval(text)
    if not all(isinstance(item, dict) for item in value):
        raise ValueError(text)
    return value


def _unwrap(item: Any) -> Any:
    return next((item[key] for key in _TEXT_KEYS if key in item), item) if isinstance(item, dict) else item
