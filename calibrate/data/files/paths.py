"""A value inside nested objects and lists, by a path such as `outputs.choices[0].message.content`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from .literals import unpacked
from .names import plain
from .records import Record, is_missing

#: What a path that leads nowhere gives; None is a value that is there, and empty.
ABSENT: Any = object()


def steps_of(path: str) -> list[str]:
    return [step for step in re.split(r"[.\[\]]", path) if step.strip(" *$")]


def follow(cells: Iterable[tuple[Any, Any]], steps: Sequence[str]) -> Any:
    """Return the value that the steps lead to, or `ABSENT`. A key with dots of its own takes several steps."""
    wanted = {plain(".".join(steps[:taken])): taken for taken in range(1, len(steps) + 1)}
    for key, value in cells:
        taken = wanted.get(plain(str(key)))
        if not taken:
            continue
        found = _inside(value, steps[taken:])
        if found is not ABSENT:
            return found
    return ABSENT


def value_at(record: Record, *paths: str) -> Any:
    """Return the first value that one of the paths leads to in the record, or None."""
    for path in paths:
        value = follow(record.cells, steps_of(path))
        if value is not ABSENT and not is_missing(value, record.is_text):
            return value
    return None


def _inside(value: Any, steps: Sequence[str]) -> Any:
    if not steps:
        return value
    value = unpacked(value)
    if isinstance(value, dict):
        return follow(value.items(), steps)
    if not isinstance(value, list):
        return ABSENT
    if re.fullmatch(r"-?[0-9]{1,9}", steps[0]):
        return _inside(value[int(steps[0])], steps[1:]) if -len(value) <= int(steps[0]) < len(value) else ABSENT
    of_every_item = (_inside(item, steps) for item in value)
    found = [inner for inner in of_every_item if inner is not ABSENT]
    return found if found or not value else ABSENT
