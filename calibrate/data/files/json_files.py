"""JSON, JSON Lines (logs too) and Parquet: the forms whose values have types."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.log import LINE_OPENING

from .columns import Columns
from .layouts import rows_in, rows_under
from .records import MAX_ROW_BYTES, MAX_WHOLE_FILE_BYTES, TOO_DEEP, TOO_LARGE, Record, record_of

_LOG_FORMATS = (1, 2)
_logger = logging.getLogger("featuregap_rag")


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line's place and value. For a broken line the value is a `Record` with the fault."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        is_log = False
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES + 1), ""), 1):
            place = f"line {number}"
            if len(line) > MAX_ROW_BYTES:
                raise FeatureGapError(f"{path}, {place}: {TOO_LARGE}")
            if not line.strip():
                continue
            if number == 1 and line.strip() == "[":
                raise FeatureGapError(f"{path} is one JSON array, not JSON Lines; end its name in .json")
            is_log = is_log or line.startswith(LINE_OPENING)
            try:
                value = json.loads(line)
            except RecursionError:
                value = Record(place, fault=TOO_DEEP)
            except ValueError as error:
                if is_log and LINE_OPENING.startswith(line.rstrip("\n")[: len(LINE_OPENING)]):
                    _logger.warning("%s, %s: skipped a line that was cut off while it was written", path, place)
                    continue
                value = Record(place, fault=f"it is not valid JSON ({getattr(error, 'msg', error)})")
            if isinstance(value, dict) and value.get("log_format", 1) not in _LOG_FORMATS:
                raise FeatureGapError(f"{path}, {place}: this release reads logs of formats 1 and 2 only; upgrade")
            yield place, value


def read_json_lines(path: Path, columns: Columns) -> Iterator[Record]:
    for place, value in json_lines(path):
        if isinstance(value, Record):
            yield value
        elif not (isinstance(value, dict) and "log_format" in value and value.get("skipped")):
            yield from (record_of(place, row) for row in rows_under(value, columns))


def read_json(path: Path, columns: Columns) -> Iterator[Record]:
    if path.stat().st_size > MAX_WHOLE_FILE_BYTES:
        raise FeatureGapError(f"{path} is past the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB for JSON; use JSON Lines")
    try:
        document = json.loads(path.read_bytes())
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
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        values = (value for batch in file.iter_batches(batch_size=64) for value in batch.to_pylist())
        for number, value in enumerate(values, 1):
            yield record_of(f"row {number}", value)
