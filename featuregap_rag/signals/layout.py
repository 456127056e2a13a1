"""Where each word of a context stands: in which sentence or row, and in which column of a table or of records."""

import re
from dataclasses import dataclass, field

import numpy as np

from ..text.language import Language
from ..text.records import Field, key_words, parts_of
from ..text.terms import Term, terms_of
from ..text.words import sentence_spans

_CELL_BORDER = re.compile(r"\||\t| {3,}")
_NEGATION_REACH = 3  # words after a negation that it denies


@dataclass
class Layout:
    """Each list has one entry for each word."""

    language: Language
    terms: list[Term] = field(default_factory=list)
    sentence: list[int] = field(default_factory=list)  # from 1; a row counts as a sentence
    column: list[int] = field(default_factory=list)  # 0 in prose, above 0 in tables, below 0 in records
    is_header: list[bool] = field(default_factory=list)
    is_negated: list[bool] = field(default_factory=list)
    _columns_of_keys: dict[str, int] = field(default_factory=dict)
    _characters: int = 0
    _row: int | None = None

    @classmethod
    def of(cls, context: str, language: Language) -> "Layout":
        """Lay a context out. One without words is read as the word "none"."""
        layout = cls(language)
        for part in parts_of(context):
            if isinstance(part, Field):
                layout._add_field(part)
            else:
                layout._add_prose(part)
        if not layout.terms:
            layout._add_prose("none")
        return layout

    @property
    def _last_sentence(self) -> int:
        return self.sentence[-1] if self.sentence else 0

    def _add_prose(self, text: str) -> None:
        terms = terms_of(text, self.language)
        if not terms:
            return
        starts = np.array([term.start for term in terms])
        sentence = np.searchsorted([start for start, _ in sentence_spans(text)], starts, side="right")
        column, is_header = _table_columns(text, starts)
        column[column > 0] += self._characters
        negations = [term.is_negation for term in terms]
        is_negated = np.convolve(negations, np.ones(_NEGATION_REACH + 1))[: len(terms)] > 0
        self.terms += terms
        self.sentence += (self._last_sentence + sentence).tolist()
        self.column += column.tolist()
        self.is_header += is_header.tolist()
        self.is_negated += is_negated.tolist()
        self._characters += len(text)

    def _add_field(self, cell: Field) -> None:
        header = terms_of(key_words(cell.key), self.language)
        value = terms_of(cell.value, self.language, None if cell.is_quoted else ".")
        count = len(header) + len(value)
        if not count:
            return
        sentence = self._last_sentence + (cell.row != self._row)
        column = self._columns_of_keys.setdefault(cell.key, -1 - len(self._columns_of_keys))
        is_denied = bool(value) and value[0].is_negation  # as "in_stock": false denies its key
        self.terms += header + value
        self.sentence += [sentence] * count
        self.column += [column] * count
        self.is_header += [True] * len(header) + [False] * len(value)
        self.is_negated += [is_denied] * count
        self._row = cell.row


def _table_columns(text: str, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each word's column, numbered from 1 through all tables and 0 outside them, and if it is in a header."""
    column = np.zeros(len(starts), int)
    is_header = np.zeros(len(starts), bool)
    first_column = 0
    was_row = False
    for line in re.finditer(r".*\n?", text):
        borders = [line.start() + border.start() for border in _CELL_BORDER.finditer(line[0])]
        if borders:
            if not was_row:
                first_column = line.start() + 1
            inside = slice(*np.searchsorted(starts, line.span()))
            column[inside] = first_column + np.searchsorted(borders, starts[inside])
            is_header[inside] = not was_row
        was_row = bool(borders)
    return column, is_header
