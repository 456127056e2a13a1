"""The one place where a user's file becomes text."""

import io
import re
from pathlib import Path
from typing import TextIO

from bs4.dammit import UnicodeDammit

from featuregap_rag.errors import FeatureGapError

_MOST_BYTES_AT_ONCE = 32 * 2**20
# What Cyrillic or Chinese code pages, or UTF-8 with a broken byte, look like when they are read as Windows-1252.
_GARBLED = re.compile("[\xa1-\xff]{5}|Ã[\xa1-\xbf]|â€")


def open_text(path: Path) -> TextIO:
    """Open UTF-8, UTF-16 or Windows-1252 text, with its line ends as they are. A large file is streamed as UTF-8."""
    if not 0 < path.stat().st_size <= _MOST_BYTES_AT_ONCE:
        return path.open(encoding="utf-8-sig", newline="")
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    encoding = decoded.original_encoding or "utf-8"
    if not encoding.startswith("utf") and (encoding != "windows-1252" or _GARBLED.search(text)):
        raise FeatureGapError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text; save it as UTF-8")
    return io.StringIO(text, newline="")
