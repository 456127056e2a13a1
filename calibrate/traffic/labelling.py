"""Labels for a log, in a file of their own that `calibrate` reads."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.log import OWNER_ONLY
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.words import Span

from ..data.files import read_rows
from ..data.rows import Row, labels_path
from ..saving import write_together
from .labels import LABELS_FORMAT, Label, key_of, read_labels


class Judgement(NamedTuple):
    row: Row
    correct: bool | None  # None skips the row
    marked: Collection[int] = ()  # the wrong ones among `sentences_of(row)`, from 0
    chosen: bool = False  # the row was not drawn at random
    judge: str | None = None  # the model that made it; None for a person

    def as_label(self) -> Label:
        """Return the line for the labels' file."""
        fields = {name: value for name, value in self.row.as_json().items() if name not in ("correct", "faults")}
        label = {"log_format": LABELS_FORMAT, **fields}
        if self.correct is None:
            label["skipped"] = True
        else:
            label["correct"] = self.correct
        if self.marked and self.correct is False:
            label["faults"] = [list(span) for at, span in enumerate(sentences_of(self.row)) if at in self.marked]
        if self.judge:
            label["judge"] = self.judge
        return label


class Labelling:
    """A log's rows and their labels. Rows come in the order of their keys, which ignores score and time.

    A row that only a model has labelled is still offered to a person, whose label replaces it.
    """

    def __init__(self, rows: Sequence[Row], path: Path) -> None:
        self.path = path
        self.labels = {key_of(label): label for label in read_labels(path)} if path.exists() else {}
        self._overruled: dict[str, Label] = {}  # models' labels, for `undo` to put back
        usable = [row for row in rows if row.answer and row.context and (not row.score or row.score.status == "scored")]
        if not usable:
            raise FeatureGapError("there is nothing to label: no row has a scored answer and its passages")
        self.rows = {key_of(row): row for row in sorted(usable, key=key_of)}

    @property
    def left(self) -> int:
        return sum(not self._is_by_a_person(key) for key in self.rows)

    def offers(self, count: int) -> list[Row]:
        """Return the next rows to judge."""
        return list(islice((row for key, row in self.rows.items() if not self._is_by_a_person(key)), count))

    def lacks_verdict(self, key: str) -> bool:
        """Return whether the row has no label, or only the note that a model failed on it."""
        return not self._is_by_a_person(key) and "correct" not in self.labels.get(key, {})

    def count(self, correct: bool) -> int:
        return sum(label.get("correct") is correct for label in self.labels.values())

    def give(self, judgements: Iterable[Judgement]) -> None:
        """Save the judgements. A row that has a label gets the new one."""
        labels = dict(self.labels)
        for judgement in judgements:
            key = key_of(judgement.row)
            is_chosen = labels[key].get("chosen") if key in labels else judgement.chosen
            if "judge" in labels.get(key, {}):
                self._overruled[key] = labels.pop(key)  # the new one goes last, where `undo` looks
            labels[key] = judgement.as_label()
            if is_chosen:
                labels[key]["chosen"] = True
        self._save(self._with_reached_rows_counted(labels))

    def undo(self) -> None:
        """Take back the last label by a person."""
        labels = dict(self.labels)
        key = next(filter(self._is_by_a_person, reversed(labels)), None)
        if key in self._overruled:
            labels[key] = self._overruled.pop(key)
        elif key is not None:
            del labels[key]
        self._save(labels)

    def _is_by_a_person(self, key: str) -> bool:
        return key in self.labels and "judge" not in self.labels[key]

    def _with_reached_rows_counted(self, labels: dict[str, Label]) -> dict[str, Label]:
        """A chosen row joins the random ones once their order has reached it, or they would lack its kind."""
        for key in takewhile(labels.__contains__, self.rows):
            labels[key] = {name: value for name, value in labels[key].items() if name != "chosen"}
        return labels

    def _save(self, labels: dict[str, Label]) -> None:
        content = "".join(json.dumps(label) + "\n" for label in labels.values())
        write_together({self.path: content.encode()}, private=[self.path])
        self.labels = labels


@contextmanager
def open_labelling(log: Path) -> Iterator[Labelling]:
    rows = read_rows(log)
    path = labels_path(log)
    try:
        with FileLock(f"{path}.lock", timeout=0, mode=OWNER_ONLY):
            yield Labelling(rows, path)
    except Timeout:
        raise FeatureGapError(f"another `featuregap label` is writing {path}") from None


def sentences_of(row: Row) -> list[Span]:
    """The claims that can be marked, as spans of `row.answer`."""
    answer = row.answer or ""
    if row.score and row.score.sentences and row.score.answer == answer:  # reading a file trims the answer
        return [(claim.start, claim.end) for claim in row.score.sentences]
    return split_claims(answer, row.question).spans


def background_of(row: Row) -> dict[str, str]:
    """What a judge may need beside the question, the passages and the answer."""
    texts = {
        "Earlier messages": "\n".join(f"{turn['role']}: {turn['content']}" for turn in row.history or ()),
        "Metadata": "\n".join(f"{name}: {value}" for name, value in (row.metadata or {}).items()),
    }
    return {title: text for title, text in texts.items() if text}
