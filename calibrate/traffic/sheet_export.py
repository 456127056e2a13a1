"""Writes the rows to judge as a workbook, in which every cell is text."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from openpyxl import Workbook, load_workbook
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet

from featuregap_rag.errors import FeatureGapError

from ..data.rows import Row
from ..saving import check_writable, write_together
from ..terminal import printable
from .labelling import Labelling, background_of, sentences_of
from .sheet_import import KEY, MARKS, VERDICT, news_in, sheet_key

_CELL_CHARACTERS = 16_000  # Excel holds 32,767 halves of a surrogate pair
_MOST_COLUMNS = 16_384
_WIDTHS = {VERDICT: 10, MARKS: 12, "Question": 35, "Id": 12, KEY: 12}
_WIDTH = 60
_LEADING = (VERDICT, MARKS, "Question", "Answer", "Sentences", "Earlier messages")
_HELP = (
    f"For each row of the first sheet, write right or wrong under {VERDICT}, or skip if you cannot tell.",
    "An answer is right if it answers the question and the passages back all that it says.",
    f"If only some sentences of an answer are wrong, you may write their numbers under {MARKS}, such as 2, 3.",
    "Work from the top, and stop wherever you like. Picking out rows would distort the figures.",
    f"Leave {KEY} as it is. You may sort, hide and add columns; save as .xlsx or .csv.",
)


def export_sheet(labelling: Labelling, path: Path, count: int) -> int:
    """Gives the number of rows written."""
    _check_target(labelling, path)
    offers = labelling.offers(count)
    if not offers:
        raise FeatureGapError("there is nothing to export: every row has a label")
    workbook = Workbook()
    workbook.active.title = "Answers"
    _fill(workbook.active, [dict(_cells(row)) for row in offers])
    notes = workbook.create_sheet("How to judge")
    for line in _HELP:
        notes.append([line])
    content = io.BytesIO()
    workbook.save(content)
    write_together({path: content.getvalue()}, private=[path])
    return len(offers)


def _check_target(labelling: Labelling, path: Path) -> None:
    if path.suffix.casefold() != ".xlsx":
        raise FeatureGapError(f"--export writes a workbook; end the name {path} in .xlsx")
    check_writable(path, is_folder=False)
    try:
        is_spent = not path.exists() or not (news_in(labelling, path) or _has_notes(labelling, path))
    except FeatureGapError:
        is_spent = False
    if not is_spent:
        raise FeatureGapError(f"{path} exists, and may hold work that was not imported; --import it, or use a new name")


def _has_notes(labelling: Labelling, path: Path) -> bool:
    """Return whether someone wrote anything in the workbook but verdicts and marks."""
    for sheet in load_workbook(path).worksheets:
        titles = [cell.value for cell in sheet[1]]
        for cells in sheet.iter_rows(min_row=2):
            texts = {title: cell.value for title, cell in zip(titles, cells, strict=True)}
            row = labelling.rows.get(str(texts.get(KEY))[1:])
            exported = {text for _, text in _cells(row)} if row else set(_HELP)
            for title, cell in zip(titles, cells, strict=True):
                if cell.comment or (cell.value and title not in (VERDICT, MARKS) and cell.value not in exported):
                    return True
        if any(titles) and KEY not in titles and titles != [_HELP[0]]:
            return True
    return False


def _cells(row: Row) -> Iterator[tuple[str, str]]:
    spans = sentences_of(row)
    answer = row.answer or ""
    texts = {VERDICT: "", MARKS: "", "Question": row.question, "Answer": answer}
    if len(spans) > 1:
        texts["Sentences"] = "\n".join(f"{at}. {answer[start:end]}" for at, (start, end) in enumerate(spans, 1))
    texts |= {f"Passage {at}": text for at, text in enumerate(row.context or (), 1)}
    if any(row.sources or ()):
        texts["Sources"] = "\n".join(f"Passage {at}: {name}" for at, name in enumerate(row.sources or (), 1) if name)
    for title, text in (texts | background_of(row) | {"Id": str(row.name), KEY: sheet_key(row)}).items():
        text = re.sub("[\ufffe\uffff]", "\ufffd", printable(text))  # XML cannot hold these
        for part, start in enumerate(range(0, len(text) or 1, _CELL_CHARACTERS), 1):
            yield f"{title}, part {part}" if start else title, text[start : start + _CELL_CHARACTERS]


def _place(title: str) -> tuple[int, str, list[int]]:
    name = title.partition(",")[0].rstrip(" 0123456789")
    names = [*_LEADING, "Passage", "Sources", "Metadata", "Id", KEY]
    return names.index(name), name, [int(number) for number in re.findall(r"\d+", title)]


def _fill(sheet: Worksheet, rows: Sequence[dict[str, str]]) -> None:
    titles = sorted({title for row in rows for title in row}, key=_place)
    if len(titles) > _MOST_COLUMNS:
        raise FeatureGapError(f"a row has more passages than a workbook has columns ({_MOST_COLUMNS:,})")
    columns = {title: at for at, title in enumerate(titles, 1)}
    for number, row in enumerate([dict(zip(titles, titles, strict=True)), *rows], 1):
        for title, text in row.items():
            # A spreadsheet program would read _x0041_ as the letter A.
            cell = sheet.cell(number, columns[title], re.sub(r"_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text) or None)
            cell.number_format = "@"  # what the judge types stays text too
            if text:
                # never a formula
                cell.data_type = "s"
                cell.quotePrefix = True
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            cell.font = Font(bold=number == 1)
            if title in (VERDICT, MARKS):
                cell.fill = PatternFill("solid", "FFF8DC")
    for title, at in columns.items():
        sheet.column_dimensions[get_column_letter(at)].width = _WIDTHS.get(title, _WIDTH)
    sheet.freeze_panes = "C2"
    sheet.add_data_validation(DataValidation(type="list", formula1='"right,wrong,skip"', sqref=f"A2:A{len(rows) + 1}"))
