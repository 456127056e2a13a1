"""Labels for a log, in a file of their own that `calibrate` reads."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.log import LOG_FORMAT
from featuregap_rag.probe.fingerprint import digest

from ..data.files import read_rows
from ..data.files.json_files import json_lines
from ..data.rows import Row, labels_path
from ..saving import write_together


class Labelling:
    """Rows come in the order of a hash, which knows nothing of their scores or their time. Wherever the user stops,
    and however the log has grown in between, the labelled rows are a fair sample."""

    def __init__(self, rows: Sequence[Row], path: Path) -> None:
        self.path = path
        self.labels = _read_labels(path) if path.exists() else []
        usable = (row for row in rows if row.answer and row.context and (not row.score or row.score.status == "scored"))
        self._rows = dict(sorted({_key(row.as_json()): row for row in usable}.items()))
        self._done = {_key(label) for label in self.labels}
        if not self._rows:
            raise FeatureGapError("there is nothing to label: no row has a scored answer and its passages")

    @property
    def left(self) -> int:
        return len(self._rows.keys() - self._done)

    @property
    def current(self) -> Row | None:
        return next((row for key, row in self._rows.items() if key not in self._done), None)

    def count(self, correct: bool) -> int:
        return sum(label.get("correct") is correct for label in self.labels)

    def give(self, correct: bool | None) -> None:
        """None skips the row."""
        assert self.current is not None
        row = {name: value for name, value in self.current.as_json().items() if name != "correct"}
        verdict = {"skipped": True} if correct is None else {"correct": correct}
        self._save([*self.labels, {"log_format": LOG_FORMAT, **row, **verdict}])

    def undo(self) -> None:
        self._save(self.labels[:-1])

    def _save(self, labels: list[dict[str, Any]]) -> None:
        write_together({self.path: "".join(json.dumps(label) + "\n" for label in labels).encode()})
        self.labels, self._done = labels, {_key(label) for label in labels}


@contextmanager
def open_labelling(log: Path) -> Iterator[Labelling]:
    rows, path = read_rows(log), labels_path(log)
    try:
        with FileLock(f"{path}.lock", timeout=0):
            yield Labelling(rows, path)
    except Timeout:
        raise FeatureGapError(f"another `featuregap label` is writing {path}") from None


def _key(row: dict[str, Any]) -> str:
    return digest([row.get(name) for name in ("id", "question", "answer")])


def _read_labels(path: Path) -> list[dict[str, Any]]:
    labels = []
    for place, label in json_lines(path):
        if not isinstance(label, dict):
            raise FeatureGapError(f"{path}, {place}: it is not a label; mend or remove the line")
        labels.append(label)
    return labels
