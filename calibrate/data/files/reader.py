"""From a file, or from dictionaries, to checked rows."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError, FeatureGapWarning, describe

from ..rows import Row
from .columns import Columns
from .fields import row_of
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
_ROWS_FOR_SHAPE = 100


def name_of(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"


def read_rows(
    data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True, notes: list[str] | None = None
) -> list[Row]:
    return list(iter_rows(data, columns, needs_context, notes))


def iter_rows(
    data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True, notes: list[str] | None = None
) -> Iterator[Row]:
    """The good rows, and after the last of them one error that lists all the bad ones.

    Columns that may have been misread give a warning or, if `notes` is given, a line there, as do all unused ones.
    """
    known, source = Columns(columns), name_of(data)
    records = _records(data, known)
    known.recognise(head := list(islice(records, _ROWS_FOR_SHAPE)))
    faults: list[tuple[str, str]] = []
    count = 0
    for record in chain(head, records):
        try:
            if row := row_of(record, known, needs_context, count + 1):
                count += 1
                yield row
        except BadRow as error:
            faults.append((record.place, str(error)))
            if len(faults) == _MAX_FAULTS:
                faults.append(("the rest", f"not read after {_MAX_FAULTS:,} bad rows"))
                break
    required = ["question", *(["context"] if needs_context else []), *known.chosen]
    if known.usage.names and (absent := [field for field in required if field not in known.usage.offered]):
        raise FeatureGapError(_no_column(source, absent[0], known, known.usage.names))
    if faults:
        raise list_faults(source, faults)
    if not count:
        raise FeatureGapError(f"{source} has no rows")
    doubts = known.doubts(source)
    if notes is not None:
        notes += doubts + known.usage.remarks()
        return
    for doubt in doubts:
        warnings.warn(f"{source}: {doubt}", FeatureGapWarning, stacklevel=1)  # one place, so a second pass is quiet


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
