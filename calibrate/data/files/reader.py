"""From a file, or from dictionaries, to checked rows."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError, FeatureGapWarning, describe

from ..rows import Row
from .columns import Columns
from .fields import row_of
from .json_files import read_json, read_json_lines, read_parquet
from .records import Ambiguous, BadRow, FailedRun, Record, record_of
from .tables import TABLE_FORMS
from .traces import joined

#: A file's path, or rows as dictionaries.
Data = str | os.PathLike[str] | Iterable[Mapping[str, Any] | Row]

_TYPED_FORMS: dict[str, Callable[[Path, Columns], Iterator[Record]]] = {
    ".json": read_json,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".log": read_json_lines,
    ".parquet": read_parquet,
}
_MAX_FAULTS = 1_000
_ROWS_FOR_SHAPE = 100


class _Skipped:
    """Counts the skipped rows by cause, and keeps the place of each cause's first."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, place: str, cause: str) -> None:
        self._counts[cause] += 1
        self._first.setdefault(cause, place)

    def notes(self) -> list[str]:
        notes = []
        for cause, count in self._counts.items():
            rows = "1 row, " if count == 1 else f"{count:,} rows, the first at "
            notes.append(f"skipped {rows}{self._first[cause]}: {cause}")
        return notes


def name_of(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"


def read_rows(
    data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True, notes: list[str] | None = None
) -> list[Row]:
    return list(iter_rows(data, columns, needs_context, notes))


def iter_rows(
    data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True, notes: list[str] | None = None
) -> Iterator[Row]:
    """Yield the good rows, and after the last of them raise one error that lists all the bad ones.

    Failed runs, and logged rows that cannot be used, are skipped and counted. That, and any column that may have been
    misread, gives a warning or, if `notes` is given, a line there, as do all unused columns.
    """
    known = Columns(columns)
    source = name_of(data)
    records = joined(_records(data, known))
    head = list(islice(records, _ROWS_FOR_SHAPE))
    known.recognise(head)
    faults: list[tuple[str, str]] = []
    skipped = _Skipped()
    count = 0
    for record in chain(head, records):
        try:
            row = row_of(record, known, needs_context, count + 1)
        except BadRow as error:
            if isinstance(error, FailedRun) or (record.is_traffic and not isinstance(error, Ambiguous)):
                skipped.add(record.place, str(error))
                continue
            faults.append((record.place, str(error)))
            if len(faults) == _MAX_FAULTS:
                faults.append(("the rest", f"not read after {_MAX_FAULTS:,} bad rows"))
                break
        else:
            if row:
                count += 1
                yield row
    required = ["question", *(["context"] if needs_context else []), *known.chosen]
    absent = [field for field in required if field not in known.usage.offered]
    if absent and known.usage.names:
        raise FeatureGapError(_no_column(source, absent[0], known, known.usage.names))
    if faults:
        raise list_faults(source, faults)
    if not count:
        raise FeatureGapError("; ".join([f"{source} has no rows", *skipped.notes()]))
    known.check_roles(source)
    doubts = skipped.notes() + known.usage.warnings(known.shape.bookkeeping.split())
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
    suffix = path.suffix.casefold()
    with reading(path):
        if suffix in TABLE_FORMS:
            yield from TABLE_FORMS[suffix](path, columns.in_header)
        elif suffix in _TYPED_FORMS:
            yield from _TYPED_FORMS[suffix](path, columns)
        else:
            raise FeatureGapError(f"{path}: the file's name must end in one of {', '.join(TABLE_FORMS | _TYPED_FORMS)}")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read into an error that names the file."""
    if not path.is_file():
        raise FeatureGapError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    try:
        yield
    except FeatureGapError:
        raise
    except UnicodeDecodeError:
        raise FeatureGapError(f"{path} is not UTF-8, which a file of its size must be; save it as UTF-8") from None
    except ImportError as error:
        raise FeatureGapError(f"cannot read {path}: {error}") from None
    except Exception as error:  # each form's library raises its own kinds
        raise FeatureGapError(f"cannot read {path}: {describe(error)[:300]}") from error
