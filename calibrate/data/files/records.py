"""What every file form yields, and the limits that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

MAX_ROW_BYTES = 32 * 2**20
MAX_WHOLE_FILE_BYTES = 512 * 2**20  # for the forms that cannot be streamed
MAX_NESTING = 32


class BadRow(ValueError):
    """Why one row cannot be read."""


@dataclass(frozen=True)
class Record:
    place: str
    cells: Sequence[tuple[str, Any]] = ()  # column names may repeat
    is_text: bool = False  # from a table, where an empty cell can only mean that the value is missing
    fault: str | None = None
    whole: Mapping[str, Any] | None = None  # a JSON object before it was flattened


TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"
TOO_LARGE = f"it is past the limit of {MAX_ROW_BYTES >> 20} MiB for one row"


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for each in children for child in each if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def record_of(place: str, value: Any) -> Record:
    """A JSON object as a record. `{"inputs": {"question": …}}` also gives the column `inputs.question`."""
    if not isinstance(value, dict):
        return Record(place, fault=f"a row must be an object with named fields, not {type(value).__name__}")
    if is_too_deep(value):
        return Record(place, fault=TOO_DEEP)
    cells: list[tuple[str, Any]] = []
    for name, cell in value.items():
        is_nested = isinstance(cell, dict) and cell
        cells += [(f"{name}.{key}", inner) for key, inner in cell.items()] if is_nested else [(str(name), cell)]
    return Record(place, cells, whole=value)
