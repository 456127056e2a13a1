"""The file that holds a log's labels, and what a fit takes from it and from the log beside it."""

import heapq
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from featuregap_rag.errors import FeatureGapError, FeatureGapWarning
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.score import Writer

from ..data.checks import is_unlabelled
from ..data.files import Data, iter_rows, name_of, read_rows
from ..data.files.json_files import json_lines
from ..data.rows import Row, labels_path

LABELS_FORMAT = 2
_LOG_SUFFIXES = (".jsonl", ".ndjson", ".log")

Label = dict[str, Any]


def key_of(row: Row | Mapping[str, Any]) -> str:
    """Names a row in a log and in its labels. Its order is as good as random."""
    fields = vars(row) if isinstance(row, Row) else row
    return digest([fields.get(name) for name in ("id", "question", "answer")])


def read_labels(path: Path) -> list[Label]:
    labels = []
    for place, label in json_lines(path):
        if not (isinstance(label, dict) and "question" in label):
            raise FeatureGapError(f"{path}, {place}: it is not a label; mend or remove the line")
        labels.append(label)
    return labels


@dataclass(frozen=True)
class Labelled:
    source: str
    rows: list[Row]
    rest: list[Row]  # logged rows among them that nobody has judged
    not_random: int = 0  # how many labels were set aside, since their rows were picked by their scores
    by_models: dict[str, int] = field(default_factory=dict)  # how many of the rows each judge labelled
    _log: Path | None = None

    def unlabelled(self, count: int, writer: str) -> list[Row]:
        """A random sample of the log's other rows."""
        labelled = set(map(key_of, self.rows))
        rows = iter_rows(self._log) if self._log and count else self.rest
        rest = (row for row in rows if row.answer and row.writer == writer and key_of(row) not in labelled)
        try:
            return heapq.nsmallest(count, rest, key_of)
        except FeatureGapError as error:
            warnings.warn(f"the log's unlabelled rows are not used: {error}", FeatureGapWarning, stacklevel=3)
            return []


def read_labelled(
    data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True, writer: Writer | None = None
) -> Labelled:
    """Read the rows to fit and measure on. A log stands for the labels beside it.

    Labels with `"chosen": true` are of rows that were picked by their scores. They would distort every figure.
    """
    if not isinstance(data, str | os.PathLike):
        data = list(data)
    rows = read_rows(data, columns, needs_context)
    labelled = [row for row in rows if not is_unlabelled(row)]
    rest = [row for row in rows if is_unlabelled(row)]
    log = None
    if isinstance(data, list):
        lines: Iterable[Any] = data
    else:
        path = Path(data)
        if not labelled and labels_path(path).exists():
            return read_labelled(labels_path(path), columns, needs_context, writer)
        lines = (line for _, line in json_lines(path)) if path.suffix in _LOG_SUFFIXES else ()
        log = _log_beside(path)
    chosen, judges = _origins(lines)
    at_random = [row for row in labelled if key_of(row) not in chosen]
    if labelled and not at_random:
        raise FeatureGapError(f"no row of {name_of(data)} was drawn at random; label a few more")
    kept = _of_one_writer(at_random, writer)
    by_models = Counter(judges[key] for key in map(key_of, kept) if key in judges)
    return Labelled(name_of(data), kept or rows, rest, len(labelled) - len(at_random), dict(by_models), log)


def _of_one_writer(rows: list[Row], writer: Writer | None) -> list[Row]:
    """A probe is for one kind of writer. Of a log that has both, return the rows of `writer` or of the commoner."""
    counts = Counter(row.writer for row in rows)
    if counts.keys() != {"self", "other"}:
        return rows
    kept = writer or counts.most_common(1)[0][0]
    skipped: Writer = "self" if kept == "other" else "other"
    note = f"skipped {counts[skipped]:,} rows by the other kind of writer; run again with --writer {skipped} for those"
    warnings.warn(note, FeatureGapWarning, stacklevel=4)
    return [row for row in rows if row.writer == kept]


def _log_beside(labels: Path) -> Path | None:
    for suffix in _LOG_SUFFIXES:
        log = labels.with_name(labels.stem.removesuffix(".labels") + suffix)
        if labels_path(log) == labels and log.is_file():
            return log
    return None


def _origins(labels: Iterable[Any]) -> tuple[set[str], dict[str, str]]:
    """Return the keys of the chosen rows, and by its key the model that labelled a row."""
    chosen = set()
    judges = {}
    for label in labels:
        if not isinstance(label, Mapping):
            continue
        if label.get("chosen") is True:
            chosen.add(key_of(label))
        if "log_format" in label and isinstance(label.get("judge"), str):
            judges[key_of(label)] = label["judge"]
    return chosen, judges
