"""Labels for a log, in a file of their own that `calibrate` reads."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.text.claims import split_claims
from featuregap_rag.text.words import Span

from ..data.files import read_rows
from ..data.rows import Row, labels_path
from ..saving import write_together
from .labels import LABELS_FORMAT, Label, key_of, read_labels
from .offers import Offer, Offers


class Judgement(NamedTuple):
    offer: Offer
    correct: bool | None  # None skips the row
    marked: Collection[int] = ()  # the wrong ones among `sentences_of(row)`, from 0

    def as_label(self) -> Label:
        row = {name: value for name, value in self.offer.row.as_json().items() if name not in ("correct", "faults")}
        label = {"log_format": LABELS_FORMAT, **row}
        label |= {"skipped": True} if self.correct is None else {"correct": self.correct}
        if self.marked and self.correct is False:
            label["faults"] = [list(span) for at, span in enumerate(sentences_of(self.offer.row)) if at in self.marked]
        return label | ({"chosen": True} if self.offer.chosen else {})


class Labelling:
    def __init__(self, rows: Sequence[Row], path: Path) -> None:
        self.path = path
        self.labels = {key_of(label): label for label in read_labels(path)} if path.exists() else {}
        usable = [row for row in rows if row.answer and row.context and (not row.score or row.score.status == "scored")]
        if not usable:
            raise FeatureGapError("there is nothing to label: no row has a scored answer and its passages")
        self._offers = Offers(usable)
        self.rows = self._offers.rows

    @property
    def left(self) -> int:
        return len(self.rows.keys() - self.labels.keys())

    def offers(self, count: int) -> list[Offer]:
        return list(islice(self._offers.after(self.labels), count))

    def count(self, correct: bool) -> int:
        return sum(label.get("correct") is correct for label in self.labels.values())

    def give(self, judgements: Iterable[Judgement]) -> None:
        """A row that has a label gets the new one."""
        self._save(self._offers.settled(self.labels | {each.offer.key: each.as_label() for each in judgements}))

    def undo(self) -> None:
        self._save(dict(list(self.labels.items())[:-1]))

    def _save(self, labels: dict[str, Label]) -> None:
        write_together({self.path: "".join(json.dumps(label) + "\n" for label in labels.values()).encode()})
        self.labels = labels


@contextmanager
def open_labelling(log: Path) -> Iterator[Labelling]:
    rows, path = read_rows(log), labels_path(log)
    try:
        with FileLock(f"{path}.lock", timeout=0):
            yield Labelling(rows, path)
    except Timeout:
        raise FeatureGapError(f"another `featuregap label` is writing {path}") from None


def sentences_of(row: Row) -> list[Span]:
    """The claims that can be marked, as spans of `row.answer`."""
    answer = row.answer or ""
    if row.score and row.score.sentences and row.score.answer == answer:  # reading a file trims the answer
        return [(each.start, each.end) for each in row.score.sentences]
    return split_claims(answer, row.question).spans


def background_of(row: Row) -> dict[str, str]:
    """What a judge may need beside the question, the passages and the answer."""
    texts = {
        "Earlier messages": "\n".join(f"{turn['role']}: {turn['content']}" for turn in row.history or ()),
        "Metadata": "\n".join(f"{name}: {value}" for name, value in (row.metadata or {}).items()),
    }
    return {title: text for title, text in texts.items() if text}
