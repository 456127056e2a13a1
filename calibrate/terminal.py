"""Keeps users' text from acting on a terminal."""

import json
import re
from typing import Any

# Control codes, the marks that reorder text or break a line unseen, and halves of a surrogate pair.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_line(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False))  # its escapes are JSON's too
