"""CSV, TSV and XLSX: the header is the early row that names the most known columns."""

import csv
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from featuregap_rag.errors import FeatureGapError

from .cells import text_of
from .records import MAX_ROW_BYTES, MAX_WHOLE_FILE_BYTES, TOO_LARGE, Record
from .text_files import open_text

_SEPARATORS = ",;\t|"
_HEADER_ROWS = 50

#: Gives what a column of this name holds, or None for a name that the caller does not know.
FieldOf = Callable[[str], str | None]
_Line = tuple[int, Sequence[str]]


class _Header(NamedTuple):
    known_fields: int
    has_several_names: bool
    number: int  # of its line, from 1
    names: Sequence[str]
    separator: str = ""

    @property
    def merit(self) -> tuple[int, bool]:
        return self.known_fields, self.has_several_names

    @property
    def rank(self) -> tuple[int, bool, int, int]:
        """Among equals, the earliest line wins, under the separator that splits it most."""
        return *self.merit, -self.number, len(self.names)


def read_delimited(path: Path, field_of: FieldOf) -> Iterator[Record]:
    """Yield the rows below the header of a CSV or TSV file."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    with open_text(path) as file:
        candidates = []
        for number, line in enumerate(islice(iter(lambda: file.readline(2**16), ""), _HEADER_ROWS), 1):
            for separator in _SEPARATORS:
                # Each line alone, so that a stray quote in a title cannot swallow the header.
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                candidates.append(_as_header(number, names, field_of)._replace(separator=separator))
        if not candidates:
            return
        header = max(candidates, key=lambda candidate: candidate.rank)
        file.seek(0)
        text = islice(iter(lambda: file.readline(MAX_ROW_BYTES + 1), ""), header.number, None)
        yield from _records(header.names, _lines(text, header, path), "line")


def read_workbook(path: Path, field_of: FieldOf) -> Iterator[Record]:
    """Yield the rows below the header, from the visible sheet that has the best one."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_WHOLE_FILE_BYTES:
            raise FeatureGapError(f"{path} unpacks past the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB; save it as CSV")
    with path.open("rb") as file:
        headers = {}
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # writers often state them wrongly
            candidates = [_as_header(*line, field_of) for line in islice(_sheet_lines(sheet), _HEADER_ROWS)]
            if candidates and sheet.sheet_state == "visible":
                headers[sheet] = max(candidates, key=lambda candidate: candidate.rank)
        if not headers:
            return
        best = max(headers, key=lambda sheet: headers[sheet].merit)
        header = headers[best]
        as_good = [repr(sheet.title) for sheet in headers if headers[sheet].merit == header.merit]
        if len(as_good) > 1 and header.known_fields:
            raise FeatureGapError(f"{path} has rows on several sheets ({', '.join(as_good)}); show only one")
        yield from _records(header.names, islice(_sheet_lines(best), header.number, None), "row")


#: The reader for each ending of a file's name.
TABLE_FORMS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
}


def _as_header(number: int, cells: Sequence[str], field_of: FieldOf) -> _Header:
    fields = {field_of(cell) for cell in cells if len(cell) < 200} - {None}
    filled = sum(bool(cell.strip()) for cell in cells)
    return _Header(len(fields), filled > 1, number, cells)


def _lines(text: Iterable[str], header: _Header, path: Path) -> Iterator[_Line]:
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    start = header.number + 1
    try:
        for cells in reader:
            yield start, cells
            start = header.number + reader.line_num + 1
    except csv.Error as error:
        cause = TOO_LARGE if "field limit" in str(error) else f"its quotes do not pair up ({error})"
        raise FeatureGapError(f"{path}, line {start}: {cause}") from None


def _sheet_lines(sheet: Any) -> Iterator[_Line]:
    return enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)


def _shown(cell: Any) -> str:
    """Return what the sheet displays, where that changes the meaning: 25% for 0.25, and 007 for 7."""
    if type(cell.value) in (int, float):
        if cell.number_format.endswith("%"):
            return f"{cell.value * 100:.10g}%"
        if set(cell.number_format) == {"0"}:
            return text_of(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else text_of(cell.value)


def _records(header: Sequence[str], lines: Iterable[_Line], unit: str) -> Iterator[Record]:
    for number, cells in lines:
        place = f"{unit} {number}"
        if cells == header or "".join(cells).strip() in ("", "```"):  # a table copied from a chat ends in a fence
            continue
        if unit == "line" and any(cell.strip() for cell in cells[len(header) :]):
            fault = f"it has more cells than the header's {len(header)}; quote text that holds the separator"
            yield Record(place, fault=fault)
        else:
            yield Record(place, list(zip_longest(header, cells[: len(header)], fillvalue="")), is_text=True)
