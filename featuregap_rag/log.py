"""A JSON Lines file of scored traffic, to label, calibrate on and watch for drift."""

import json
import logging
import os
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from .errors import FeatureGapError, describe
from .score import Score, Writer
from .text.passages import Context, passages_of

LOG_FORMAT = 1
#: Every line opens with this, which is how a reader tells a torn line from a broken row in another file.
LINE_OPENING = '{"log_format": '

_logger = logging.getLogger("featuregap_rag")


def append_line(path: Path, record: dict[str, Any]) -> None:
    """Safe beside other processes. A line that a crash or a full disk tore is left as it is, and costs no other."""
    line = json.dumps({"log_format": LOG_FORMAT, **record}).encode() + b"\n"
    with FileLock(f"{path}.lock"), path.open("a+b") as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line
        file.write(line)


class Observers:
    """Hands each score, with its text, to the user's `on_score` and log. Their faults never fail the app."""

    def __init__(
        self, on_score: Callable[[Score], Any] | None = None, log: str | os.PathLike[str] | None = None
    ) -> None:
        self._on_score = on_score
        self._log = None if log is None else Path(log).resolve()
        if self._log:
            try:
                self._log.parent.mkdir(parents=True, exist_ok=True)
                self._log.open("ab").close()
            except OSError as error:
                raise FeatureGapError(f"cannot write the log {log}: {error.strerror}") from error

    def tell(self, question: str, context: Context | Sequence[Any], score: Score, writer: Writer) -> None:
        try:
            if self._log:
                row = {"id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat(timespec="seconds")}
                row |= {"question": question, "answer": score.answer, "writer": writer}
                append_line(self._log, {**row, "context": passages_of(context), "score": score.model_dump(mode="json")})
        except Exception as error:
            _logger.error("cannot write to the log %s: %s", self._log, describe(error))
        try:
            if self._on_score:
                self._on_score(score)
        except Exception:
            _logger.exception("on_score raised")
