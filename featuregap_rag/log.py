"""A JSON Lines file of scored traffic, to label, calibrate on and watch for drift."""

import json
import logging
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic_core import to_jsonable_python

from .errors import FeatureGapError, describe
from .score import Score, Writer
from .text.history import History, history_of
from .text.logprobs import Logprobs, logprobs_of
from .text.passages import Context, passages_of, sources_of

LOG_FORMAT = 2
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

    def tell(
        self,
        question: str,
        context: Context | Sequence[Any],
        score: Score,
        writer: Writer,
        *,
        history: History | None = None,
        logprobs: Logprobs | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """`metadata` is the run's, such as a ticket's or a thread's id."""
        try:
            if self._log:
                row: dict[str, Any] = {"id": uuid.uuid4().hex, "time": datetime.now(UTC).isoformat(timespec="seconds")}
                row |= {"question": question, "answer": score.answer, "writer": writer, "context": passages_of(context)}
                extras: dict[str, Any] = {"sources": sources_of(context), "history": history_of(history)}
                extras |= {"logprobs": logprobs_of(logprobs), "metadata": metadata}
                row |= {name: value for name, value in extras.items() if any(value or ())}
                append_line(self._log, to_jsonable_python(row | {"score": score}, fallback=str, inf_nan_mode="null"))
        except Exception as error:
            _logger.error("cannot write to the log %s: %s", self._log, describe(error))
        try:
            if self._on_score:
                self._on_score(score)
        except Exception:
            _logger.exception("on_score raised")
