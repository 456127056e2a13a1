"""JSON, JSON Lines (logs too) and Parquet: the forms whose values have types."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.extras import require
from featuregap_rag.log import LINE_OPENING

from .columns import Columns
from .layouts import rows_in, rows_under
from .records import MAX_ROW_BYTES, MAX_WHOLE_FILE_BYTES, TOO_DEEP, TOO_LARGE, Record, record_of
from .text_files import open_text

_LOG_FORMATS = (1, 2)


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield each line's place and value. For a broken line the value is a `Record` with the fault."""
    with open_text(path) as file:
        is_log = False
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES + 1), ""), 1):
            place = f"line {number}"
            is_log = is_log or line.startswith(LINE_OPENING)
            if len(line) > MAX_ROW_BYTES:
                if not is_log:
                    raise FeatureGapError(f"{path}, {place}: {TOO_LARGE}")
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_ROW_BYTES)
                yield place, Record(place, fault=TOO_LARGE, is_traffic=True)
            elif number == 1 and line.strip() == "[":
                raise FeatureGapError(f"{path} is one JSON array, not JSON Lines; end its name in .json")
            elif line.strip():
                value = _parsed(line, place, is_log)
                if isinstance(value, dict) and value.get("log_format", 1) not in _LOG_FORMATS:
                    raise FeatureGapError(f"{path}, {place}: this release reads logs of formats 1 and 2 only; upgrade")
                yield place, value


def _parsed(line: str, place: str, is_log: bool) -> Any:
    try:
        return json.loads(line)
    except RecursionError:
        return Record(place, fault=TOO_DEEP, is_traffic=is_log)
    except ValueError as error:
        if is_log or LINE_OPENING.startswith(line.rstrip()):
            return Record(place, fault="it was cut off while it was written", is_traffic=True)
        return Record(place, fault=f"it is not valid JSON ({getattr(error, 'msg', error)})")


def read_json_lines(path: Path, columns: Columns) -> Iterator[Record]:
    for place, value in json_lines(path):
        if isinstance(value, Record):
            yield value
        elif not (isinstance(value, dict) and "log_format" in value):
            yield from (record_of(place, row) for row in rows_under(value, columns))
        elif not value.get("skipped"):
            yield replace(record_of(place, value), is_traffic="correct" not in value)  # a label is never passed over


def read_json(path: Path, columns: Columns) -> Iterator[Record]:
    if path.stat().st_size > MAX_WHOLE_FILE_BYTES:
        raise FeatureGapError(f"{path} is past the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB for JSON; use JSON Lines")
    try:
        with open_text(path) as file:
            document = json.load(file)
    except RecursionError:
        raise FeatureGapError(f"{path}: {TOO_DEEP}") from None
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise FeatureGapError(f"{path}, line {error.lineno}: it is not valid JSON ({error.msg})") from None
        yield from read_json_lines(path, columns)
        return
    for number, value in enumerate(rows_in(document, columns, path), 1):
        yield record_of(f"row {number}", value)


def read_parquet(path: Path, _columns: Columns) -> Iterator[Record]:
    require("parquet", "pyarrow")
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        values = (value for batch in file.iter_batches(batch_size=64) for value in batch.to_pylist())
        for number, value in enumerate(values, 1):
            yield record_of(f"row {number}", value)
