"""Keeps users' text from acting on a terminal."""

import json
from typing import Any

from featuregap_rag.display.layout import printable

__all__ = ["json_line", "printable"]


def json_line(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False))  # its escapes are JSON's too
