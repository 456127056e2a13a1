"""CSV, TSV and XLSX: the header is the early row that names the most known columns."""

import csv
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError

from .cells import text_of
from .columns import Columns
from .records import MAX_ROW_BYTES, MAX_WHOLE_FILE_BYTES, TOO_LARGE, Record

_SEPARATORS = ",;\t|"
_HEADER_ROWS = 50

Line = tuple[int, Sequence[str]]


def read_delimited(path: Path, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(iter(lambda: file.readline(2**16), ""), _HEADER_ROWS))
        # Each line alone, so that a stray quote in a title cannot swallow the header.
        candidates = [
            (_header_merit(cells, columns), -at, separator, cells)
            for separator in _SEPARATORS
            for at, line in enumerate(head)
            for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        ]
        if not candidates:
            return
        _, at, separator, header = max(candidates, key=lambda candidate: (*candidate[:2], len(candidate[3])))
        file.seek(0)
        text = islice(iter(lambda: file.readline(MAX_ROW_BYTES + 1), ""), 1 - at, None)
        yield from _records(header, _lines(text, separator, 1 - at, path), "line")


def _lines(text: Iterable[str], separator: str, skipped: int, path: Path) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    start = skipped + 1
    try:
        for cells in reader:
            yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        cause = TOO_LARGE if "field limit" in str(error) else f"its quotes do not pair up ({error})"
        raise FeatureGapError(f"{path}, line {start}: {cause}") from None


def read_workbook(path: Path, columns: Columns) -> Iterator[Record]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WHOLE_FILE_BYTES:
            raise FeatureGapError(f"{path} unpacks past the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB; save it as CSV")
    with path.open("rb") as file:
        sheets = []
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # writers often state them wrongly
            if sheet.sheet_state == "visible" and (head := list(islice(_sheet_lines(sheet), _HEADER_ROWS))):
                number, header = max(head, key=lambda line: _header_merit(line[1], columns))
                sheets.append((_header_merit(header, columns), sheet, number, header))
        merit = max((each[0] for each in sheets), default=None)
        best = [each for each in sheets if each[0] == merit]
        if len(best) > 1 and merit and merit[0]:
            names = ", ".join(repr(each[1].title) for each in best)
            raise FeatureGapError(f"{path} has rows on several sheets ({names}); hide or remove all but one")
        for _, sheet, number, header in best[:1]:
            yield from _records(header, islice(_sheet_lines(sheet), number, None), "row")


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    return enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)


def _shown(cell: Any) -> str:
    """What the sheet displays, where that changes the meaning: 25% for 0.25, and 007 for 7."""
    if type(cell.value) in (int, float):
        if cell.number_format.endswith("%"):
            return f"{cell.value * 100:.10g}%"
        if set(cell.number_format) == {"0"}:
            return text_of(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else text_of(cell.value)


def _header_merit(cells: Sequence[str], columns: Columns) -> tuple[int, bool]:
    fields = {columns.field_of(cell) for cell in cells if len(cell) < 200} - {None}
    return len(fields), sum(bool(cell.strip()) for cell in cells) > 1


def _records(header: Sequence[str], lines: Iterable[Line], unit: str) -> Iterator[Record]:
    for number, cells in lines:
        place = f"{unit} {number}"
        if cells == header or not any(cell.strip() for cell in cells):
            continue
        if unit == "line" and any(cell.strip() for cell in cells[len(header) :]):
            fault = f"it has more cells than the header's {len(header)}; quote text that holds the separator"
            yield Record(place, fault=fault)
        else:
            yield Record(place, list(zip_longest(header, cells[: len(header)], fillvalue="")), is_text=True)
