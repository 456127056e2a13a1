"""The file that holds a log's labels, and what a fit takes from it and from the log beside it."""

import heapq
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featuregap_rag.errors import FeatureGapError, FeatureGapWarning
from featuregap_rag.probe.fingerprint import digest

from ..data.checks import is_unlabelled
from ..data.files import Data, iter_rows, name_of, read_rows
from ..data.files.json_files import json_lines
from ..data.rows import Row, labels_path

if TYPE_CHECKING:  # `label` starts without the model's libraries
    from ..readings.examples import Example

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
        if not isinstance(label, dict):
            raise FeatureGapError(f"{path}, {place}: it is not a label; mend or remove the line")
        labels.append(label)
    return labels


@dataclass(frozen=True)
class Labelled:
    source: str
    rows: list[Row]
    chosen: set[str]  # the keys of those that were offered for what they teach, and not at random
    rest: list[Row]  # logged rows among them that nobody has judged
    _log: Path | None = None

    def flagged(self, examples: Iterable["Example"]) -> list["Example"]:
        return [replace(each, chosen=key_of(each.row) in self.chosen) for each in examples]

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


def read_labelled(data: Data, columns: Mapping[str, str] | None = None, needs_context: bool = True) -> Labelled:
    """A log stands for the labels beside it."""
    if not isinstance(data, str | os.PathLike):
        data = list(data)
    rows = read_rows(data, columns, needs_context)
    labelled, rest = [row for row in rows if not is_unlabelled(row)], [row for row in rows if is_unlabelled(row)]
    if isinstance(data, list):
        return Labelled(name_of(data), labelled or rows, _chosen(data), rest)
    path = Path(data)
    if not labelled and labels_path(path).exists():
        return read_labelled(labels_path(path), columns, needs_context)
    lines = (line for _, line in json_lines(path)) if path.suffix in _LOG_SUFFIXES else ()
    logs = (path.with_name(path.stem.removesuffix(".labels") + suffix) for suffix in _LOG_SUFFIXES)
    log = next((each for each in logs if labels_path(each) == path and each.is_file()), None)
    return Labelled(name_of(data), labelled or rows, _chosen(lines), rest, log)


def fair_share(examples: Sequence["Example"], source: str) -> list["Example"]:
    """Those that figures may rest on."""
    if examples and all(each.chosen for each in examples):
        raise FeatureGapError(f"no row of {source} was drawn at random, so none can be measured; label a few more")
    return [each for each in examples if not each.chosen]


def _chosen(labels: Iterable[Any]) -> set[str]:
    return {key_of(each) for each in labels if isinstance(each, Mapping) and each.get("chosen") is True}
