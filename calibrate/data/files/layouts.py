"""Where the rows lie in a JSON document."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError

from .columns import Columns
from .messages import is_chat
from .names import plain
from .shapes import SHAPES

_PATH = {key for shape in SHAPES for key in shape.path.split()}
_INHERITED = {key for shape in SHAPES for key in shape.inherited.split()}


def rows_in(document: Any, columns: Columns, path: Path) -> Iterator[Any]:
    for value in _top_rows(document, columns, path):
        yield from rows_under(value, columns)


def rows_under(value: Any, columns: Columns) -> Iterator[Any]:
    """The value itself or, where a tool nests its rows as SQuAD does, those below it."""
    key = _way_down(value, columns)
    if key is None:
        yield value
        return
    columns.usage.passed_over.update(name for name in _lists_of_rows(value) if plain(name).endswith(f"_{plain(key)}"))
    inherited = {name: held for name, held in value.items() if name in _INHERITED}
    for child in value[key] if isinstance(value[key], list) else [value[key]]:
        yield from rows_under(inherited | child if isinstance(child, dict) else child, columns)


def _way_down(value: Any, columns: Columns) -> str | None:
    if not isinstance(value, dict):
        return None
    key = next((name for name, held in value.items() if plain(name) in _PATH and isinstance(held, dict | list)), None)
    return key if key and not _asks(value, columns) else None


def _top_rows(document: Any, columns: Columns, path: Path) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("results"), dict) and isinstance(document["results"].get("results"), list):
        return document["results"]["results"]  # promptfoo's
    if isinstance(document.get("trace"), dict) and isinstance(document.get("observations"), list):
        return [document["trace"] | {"observations": document["observations"]}]  # Langfuse's download of one trace
    if "info" in document and isinstance(document.get("data"), dict):
        return [document]  # one trace of MLflow's
    if _way_down(document, columns):
        return [document]
    for names in (shape.by_id for shape in SHAPES if shape.by_id):
        if all(isinstance(document.get(name), dict) for name in names) and not _asks(document, columns):
            return _by_key({names.get(name, name) if columns.is_free(name) else name: document[name] for name in names})
    header = document.get("columns")
    lines = document.get("data")
    if isinstance(header, list) and isinstance(lines, list):
        return [dict(zip_longest(map(str, header), line)) if isinstance(line, list) else line for line in lines]
    lists = _lists_of_rows(document)
    asking = [name for name in lists if _asks(document[name][0], columns) and not columns.field_of(name)]
    if len(asking) == 1 and "question" not in document:
        return document[asking[0]]
    questions = next((value for name, value in document.items() if columns.field_of(name) == "question"), None)
    if isinstance(questions, dict) and _is_indexed(document, questions, columns):
        return [{name: column.get(key) for name, column in document.items()} for key in questions]  # as pandas writes
    if isinstance(questions, list) and not is_chat(questions):  # by column, as `datasets` and RAGAS hold it
        if any(not isinstance(column, list) or len(column) != len(questions) for column in document.values()):
            raise FeatureGapError(f"{path}: its columns differ in length")
        return [dict(zip(document, cells, strict=True)) for cells in zip(*document.values(), strict=True)]
    if questions is not None or not lists:
        return [document]
    if len(lists) > 1:
        raise FeatureGapError(f"{path} holds several lists of rows ({', '.join(asking or lists)}); keep one")
    return document[lists[0]]


def _is_indexed(document: dict[str, Any], questions: dict[str, Any], columns: Columns) -> bool:
    """One row's `inputs` and `outputs` are objects too, but their keys name fields."""
    is_aligned = all(isinstance(column, dict) and column.keys() <= questions.keys() for column in document.values())
    return is_aligned and not any(key == "text" or columns.field_of(key) for key in questions)


def _by_key(by_name: dict[str, dict[str, Any]]) -> list[Any]:
    keys = next(iter(by_name.values()))
    return [{"id": key} | {name: column.get(key) for name, column in by_name.items()} for key in keys]


def _lists_of_rows(value: dict[str, Any]) -> list[str]:
    return [name for name, held in value.items() if held and isinstance(held, list) and isinstance(held[0], dict)]


def _asks(value: dict[str, Any], columns: Columns) -> bool:
    return any(columns.field_of(name) == "question" for name in value)
