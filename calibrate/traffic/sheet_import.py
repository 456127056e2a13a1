"""Reads the verdicts back from an exported workbook, as a spreadsheet program saved it."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from featuregap_rag.errors import FeatureGapError, describe

from ..data.files import list_faults
from ..data.files.cells import text_of
from ..data.files.labels import Labels
from ..data.files.records import BadRow
from ..data.rows import Row
from .labelling import Judgement, Labelling, sentences_of
from .labels import key_of

VERDICT, MARKS, KEY = "Verdict", "Wrong sentences", "Key"

_RANDOM, _CHOSEN = "k", "q"  # a letter, so that no program takes a key for a number
_SKIPS = {"skip", "skipped", "s", "?", "-", "n/a", "unsure"}
_MOST_BYTES = 2**28
_MOST_LINES_ABOVE_HEADER = 20

_Table = Iterator[Sequence[Any]]


def sheet_key(row: Row) -> str:
    return _RANDOM + key_of(row)


def news_in(labelling: Labelling, path: Path) -> list[Judgement]:
    """The verdicts that the labels lack, or have otherwise. One bad cell refuses them all, and each is named."""
    judgements: dict[str, Judgement] = {}
    faults = []
    for place, cells in _judged_rows(path):
        try:
            judgement = _judgement(labelling, *cells)
            if judgements.setdefault(key_of(judgement.row), judgement)[1:] != judgement[1:]:
                raise BadRow("an earlier row has the same key and another verdict")
        except BadRow as error:
            faults.append((place, str(error)))
    if faults:
        raise list_faults(str(path), faults)

    def is_new(each: Judgement) -> bool:
        old, new = labelling.labels.get(key_of(each.row), {}), each.as_label()
        return any(old.get(name) != new.get(name) for name in ("correct", "skipped", "faults"))

    return [each for each in judgements.values() if is_new(each)]


def _judgement(labelling: Labelling, key: Any, verdict: Any, marks: Any) -> Judgement:
    key, word = (unicodedata.normalize("NFKC", str(cell)).strip().casefold() for cell in (key, verdict))
    if key[1:] not in labelling.rows:
        raise BadRow(f"its {KEY} names no row of this log; was the sheet exported from another, or the cell changed?")
    row = labelling.rows[key[1:]]
    try:
        correct = None if word in _SKIPS else Labels({}).correct(word, true_means_right=True) if word else False
    except BadRow:
        raise BadRow(f"{VERDICT} holds {word[:40]!r}; write right, wrong or skip") from None
    marked = _marked(marks, len(sentences_of(row)))
    if marked and correct:
        raise BadRow(f"the answer is called right, but has {MARKS}")
    return Judgement(row, correct, marked, chosen=key[0] == _CHOSEN)


def _marked(cell: Any, count: int) -> set[int]:
    """Numbers and ranges, however they are joined: a program may have turned 1,3 into the number 1.3."""
    text = text_of(cell) if isinstance(cell, str | int | float) else f"the date {cell}"
    if text.casefold() in ("", "-", "none", "all"):
        return set(range(count)) if text.casefold() == "all" else set()
    found = re.findall(r"(\d{1,6})(?:\s*(?:[-–]|to)\s*(\d{1,6}))?", text)
    ranges = [(int(first), int(last or first)) for first, last in found]
    is_plain = re.fullmatch(r"(?i)(?:[\d\W]|and|to|sentences?)++", text)
    if not (is_plain and ranges and all(1 <= first <= last <= count for first, last in ranges)):
        raise BadRow(f"{MARKS} holds {text[:40]!r}; write numbers from 1 to {count}, as text")
    return {number - 1 for first, last in ranges for number in range(first, last + 1)}


def _judged_rows(path: Path) -> list[tuple[str, list[Any]]]:
    """The place, and the key, verdict and marks, of each row that has a verdict or marks."""
    if not path.is_file():
        raise FeatureGapError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if path.stat().st_size > _MOST_BYTES:
        raise FeatureGapError(f"{path} is past the limit of {_MOST_BYTES >> 20} MiB")
    if not (read := _FORMS.get(path.suffix.casefold())):
        raise FeatureGapError(f"{path}: save the sheet as .xlsx or .csv")
    try:
        tables = [rows for table in read(path) if (rows := _below_header(table)) is not None]
    except Exception as error:  # each form's library raises its own kinds
        raise FeatureGapError(f"cannot read {path}: {describe(error)[:300]}") from error
    if not tables:
        raise FeatureGapError(f"{path} has no columns {VERDICT} and {KEY}; import a sheet that --export wrote")
    return [row for rows in tables for row in rows]


def _below_header(table: _Table) -> list[tuple[str, list[Any]]] | None:
    for above, header in zip(range(1, _MOST_LINES_ABOVE_HEADER), table, strict=False):
        titles = [str(cell).strip().casefold() for cell in header]
        if KEY.casefold() in titles and VERDICT.casefold() in titles:
            named = (dict(zip(titles, row, strict=False)) for row in table)
            rows = ([row.get(title.casefold()) for title in (KEY, VERDICT, MARKS)] for row in named)
            filled = enumerate((["" if cell is None else cell for cell in row] for row in rows), above + 1)
            return [(f"row {number}", row) for number, row in filled if f"{row[1]}{row[2]}".strip()]
    return None


def _sheets(path: Path) -> Iterator[_Table]:
    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly
            yield sheet.iter_rows(values_only=True)


def _delimited(path: Path) -> Iterator[_Table]:
    """Under each separator in turn. Keys and verdicts are the same in any code page."""
    content = path.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    for separator in ",;\t":
        yield csv.reader(io.StringIO(text, newline=""), delimiter=separator)


_FORMS = {".xlsx": _sheets, ".xlsm": _sheets, ".csv": _delimited, ".tsv": _delimited, ".txt": _delimited}
