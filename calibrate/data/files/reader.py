"""From a file, or from dictionaries, to checked rows."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from featuregap_rag.errors import FeatureGapError, describe
from featuregap_rag.score import Score, Writer

from ..rows import Row
from .cells import label_of, text_of, texts_of
from .columns import Columns, plain
from .extras import extras_of
from .json_files import read_json, read_json_lines, read_parquet
from .records import BadRow, Record, record_of
from .tables import read_delimited, read_workbook

#: A file's path, or rows as dictionaries.
Data = str | os.PathLike[str] | Iterable[Mapping[str, Any] | Row]

_FORMS: dict[str, Callable[[Path, Columns], Iterator[Record]]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": read_workbook,
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".log": read_json_lines,
    ".parquet": read_parquet,
}
_MAX_FAULTS = 1_000
_DEEPEVAL_COLUMNS = {"actual_output", "expected_output", "retrieval_context"}


def name_of(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"


def read_rows(data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True) -> list[Row]:
    return list(iter_rows(data, columns, needs_context))


def iter_rows(data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True) -> Iterator[Row]:
    """The good rows, and after the last of them one error that lists all the bad ones."""
    known = Columns(columns)
    source = name_of(data)
    required = list(dict.fromkeys(["question", *(["context"] if needs_context else []), *known.chosen]))
    names: dict[str, None] = {}
    faults: list[tuple[str, str]] = []
    count = 0
    for record in _records(data, known):
        if len(names) < _MAX_FAULTS:
            names |= dict.fromkeys(name.strip() for name, _ in record.cells if name.strip())
        try:
            if row := _row(record, known, needs_context, count + 1):
                count += 1
                yield row
        except BadRow as error:
            faults.append((record.place, str(error)))
            if len(faults) == _MAX_FAULTS:
                faults.append(("the rest", f"not read after {_MAX_FAULTS:,} bad rows"))
                break
    if names and (absent := [field for field in required if field not in map(known.field_of, names)]):
        raise FeatureGapError(_no_column(source, absent[0], known, names))
    if faults:
        raise list_faults(source, faults)
    if not count:
        raise FeatureGapError(f"{source} has no rows")


def list_faults(source: str, faults: Iterable[tuple[str, str]]) -> FeatureGapError:
    """One line for each cause, with every place that has it."""
    places = defaultdict(list)
    for place, cause in faults:
        places[cause].append(place)
    return FeatureGapError("\n".join(f"{source}, {', '.join(where)}: {cause}" for cause, where in places.items()))


def _no_column(source: str, field: str, known: Columns, names: Iterable[str]) -> str:
    found = ", ".join(name[:60] for name in names)
    if field in known.chosen:
        return f"{source} has no column {known.chosen[field]!r}; found: {found}"
    other_way = ", or fetch passages with --retriever" if field == "context" else ""
    return f"{source} has no {field} column; found: {found}. Name it with --column {field}=NAME{other_way}"


def _records(data: Data, columns: Columns) -> Iterator[Record]:
    if not isinstance(data, str | os.PathLike):
        for number, row in enumerate(data, 1):
            yield record_of(f"row {number}", row.as_json() if isinstance(row, Row) else row)
        return
    path = Path(data)
    if not path.is_file():
        raise FeatureGapError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.suffix.casefold() not in _FORMS:
        raise FeatureGapError(f"{path}: the file's name must end in one of {', '.join(_FORMS)}")
    try:
        yield from _FORMS[path.suffix.casefold()](path, columns)
    except FeatureGapError:
        raise
    except UnicodeDecodeError:
        raise FeatureGapError(f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, CSV UTF-8)") from None
    except Exception as error:  # each form's library raises its own kinds
        raise FeatureGapError(f"cannot read {path}: {describe(error)[:300]}") from error


def _row(record: Record, known: Columns, needs_context: bool, number: int) -> Row | None:
    if record.fault:
        raise BadRow(record.fault)
    picked = known.pick(record)
    if all(value is None for _, value in picked.values()) and (picked or not record.cells):
        return None
    fields: dict[str, Any] = {}
    for field, (name, value) in picked.items():
        try:
            fields[field] = None if value is None else _convert(field, name, value, record, known)
        except BadRow as error:
            raise BadRow(f"{name!r} {error}") from None
    if not fields.get("question"):
        raise BadRow("the question is missing")
    if needs_context and "context" not in fields:
        raise BadRow("the context is missing")
    if fields.get("correct") is not None and fields.get("answer") is None:
        raise BadRow("it says whether the answer is correct, but has no answer")
    if needs_context:
        fields["context"] = fields["context"] or []
    cells = (record.whole or dict(record.cells)).items()
    fields |= extras_of({plain(str(name)): value for name, value in cells if not known.field_of(str(name))}, fields)
    return Row(**fields, score=_logged_score(record), number=number, place=record.place)


def _logged_score(record: Record) -> Score | None:
    fields = {name.removeprefix("score."): value for name, value in record.cells if name.startswith("score.")}
    try:
        return Score.model_validate(fields) if fields else None
    except ValidationError:  # some other tool's score
        return None


def _convert(field: str, name: str, value: Any, record: Record, known: Columns) -> Any:
    if field == "context":
        is_deepeval = record.is_text and not _DEEPEVAL_COLUMNS.isdisjoint(plain(name) for name, _ in record.cells)
        return texts_of(value, "|" if is_deepeval else None)
    if field == "references":
        is_explicitly_empty = value == [] or (isinstance(value, str) and "".join(value.split()) == "[]")
        return texts_of(value) or ([] if is_explicitly_empty else None)
    if field == "correct":
        return label_of(value, true_means_right="correct" in known.chosen or "correct" in plain(name))
    if field == "writer":  # in other people's files this is some author's name
        return value if value in get_args(Writer) else None
    if field == "id" and type(value) is int:
        return value
    return text_of(value) if field == "answer" else text_of(value) or None
