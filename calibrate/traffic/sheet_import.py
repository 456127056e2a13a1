"""Reads the verdicts back from an exported workbook, as a spreadsheet program saved it."""

import re
import unicodedata
from pathlib import Path

from featuregap_rag.errors import FeatureGapError

from ..data.files import list_faults
from ..data.files.labels import Labels
from ..data.files.reader import reading
from ..data.files.records import BadRow
from ..data.files.tables import TABLE_FORMS
from ..data.rows import Row
from .labelling import Judgement, Labelling, sentences_of
from .labels import key_of

VERDICT = "Verdict"
MARKS = "Wrong sentences"
KEY = "Key"

# A key opens with a letter, so that no program takes it for a number. "q" marks a row that was not drawn at random.
_RANDOM = "k"
_CHOSEN = "q"
_SKIPS = {"skip", "skipped", "s", "?", "-", "n/a", "unsure"}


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

    def is_new(judgement: Judgement) -> bool:
        old = labelling.labels.get(key_of(judgement.row), {})
        new = judgement.as_label()
        return any(old.get(name) != new.get(name) for name in ("correct", "skipped", "faults", "judge"))

    return [judgement for judgement in judgements.values() if is_new(judgement)]


def _judgement(labelling: Labelling, key: str, verdict: str, marks: str) -> Judgement:
    key, word = (unicodedata.normalize("NFKC", cell).strip().casefold() for cell in (key, verdict))
    if key[1:] not in labelling.rows:
        raise BadRow(f"its {KEY} names no row of this log; was the sheet exported from another, or the cell changed?")
    row = labelling.rows[key[1:]]
    try:
        if word in _SKIPS:
            correct = None
        elif word:
            correct = Labels({}).correct(word, true_means_right=True)
        else:  # only sentences were marked
            correct = False
    except BadRow:
        raise BadRow(f"{VERDICT} holds {word[:40]!r}; write right, wrong or skip") from None
    marked = _marked(marks, len(sentences_of(row)))
    if marked and correct:
        raise BadRow(f"the answer is called right, but has {MARKS}")
    return Judgement(row, correct, marked, chosen=key[0] == _CHOSEN)


def _marked(cell: str, count: int) -> set[int]:
    """Numbers and ranges, however they are joined: a program may have turned 1,3 into the number 1.3."""
    text = cell.strip()
    if text.casefold() in ("", "-", "none", "all"):
        return set(range(count)) if text.casefold() == "all" else set()
    found = re.findall(r"(\d{1,6})(?:\s*(?:[-–]|to)\s*(\d{1,6}))?", text)
    ranges = [(int(first), int(last or first)) for first, last in found]
    is_plain = re.fullmatch(r"(?i)(?:[\d\W]|and|to|sentences?)++", text)
    if not (is_plain and ranges and all(1 <= first <= last <= count for first, last in ranges)):
        raise BadRow(f"{MARKS} holds {text[:40]!r}; write numbers from 1 to {count}, as text")
    return {number - 1 for first, last in ranges for number in range(first, last + 1)}


def _judged_rows(path: Path) -> list[tuple[str, list[str]]]:
    """Return the place, and the key, verdict and marks, of each row that has a verdict or marks."""
    with reading(path):
        if path.suffix.casefold() not in TABLE_FORMS:
            raise FeatureGapError(f"{path}: save the sheet as .xlsx or .csv")
        records = list(TABLE_FORMS[path.suffix.casefold()](path, _title_of))
    faults = [(record.place, record.fault) for record in records if record.fault]
    if faults:
        raise list_faults(str(path), faults)
    rows = [(record.place, {_title_of(name): cell for name, cell in record.cells}) for record in records]
    if not rows or not {VERDICT, KEY} <= rows[0][1].keys():
        raise FeatureGapError(f"{path} has no columns {VERDICT} and {KEY}; import a sheet that --export wrote")
    cells = [(place, [row.get(title, "") for title in (KEY, VERDICT, MARKS)]) for place, row in rows]
    return [(place, [key, verdict, marks]) for place, (key, verdict, marks) in cells if (verdict + marks).strip()]


def _title_of(name: str) -> str | None:
    """Return the column that a header's cell names, if it is one that is read."""
    return next((title for title in (KEY, VERDICT, MARKS) if title.casefold() == name.strip().casefold()), None)
