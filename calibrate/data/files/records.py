"""What every file form yields, and the limits that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MAX_ROW_BYTES = 32 * 2**20
MAX_WHOLE_FILE_BYTES = 512 * 2**20  # for the forms that cannot be streamed
MAX_NESTING = 32


class BadRow(ValueError):
    """Why one row cannot be read."""


class FailedRun(BadRow):
    """The app gave no answer, so the row is skipped."""


class Ambiguous(BadRow):
    """Only the user can say how the row is meant, so it is never skipped."""


@dataclass(frozen=True)
class Record:
    place: str
    cells: Sequence[tuple[str, Any]] = ()  # column names may repeat
    is_text: bool = False  # from a table, where an empty cell can only mean that the value is missing
    fault: str | None = None
    is_traffic: bool = False  # logged or traced, so nobody can mend it: if it cannot be used, it is skipped
    needs_answer: bool = False  # from an app's run, which without an answer has failed
    has_failed: bool = False  # whatever it put out is no answer


TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"
TOO_LARGE = f"it is past the limit of {MAX_ROW_BYTES >> 20} MiB for one row"


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for family in children for child in family if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def is_missing(value: Any, is_text: bool) -> bool:
    is_nan = (value != value) is True or type(value).__name__ == "NAType"  # pandas' NA refuses to be compared
    return value is None or is_nan or (is_text and isinstance(value, str) and not value.strip())


def record_of(place: str, value: Any) -> Record:
    if not isinstance(value, dict):
        return Record(place, fault=f"a row must be an object with named fields, not {type(value).__name__}")
    if is_too_deep(value):
        return Record(place, fault=TOO_DEEP)
    # A data frame's records hold arrays.
    return Record(
        place, [(str(name), cell.tolist() if hasattr(cell, "tolist") else cell) for name, cell in value.items()]
    )
