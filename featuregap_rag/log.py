"""A JSON Lines file of scored traffic, to label, calibrate on and watch for drift."""

import json
import logging
import os
import stat
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic_core import to_jsonable_python

from .errors import FeatureGapError, describe
from .score import Score, Writer
from .text.logprobs import Logprobs, logprobs_of
from .text.passages import Context, passages_of, sources_of
from .text.prompts.history import History, history_of

LOG_FORMAT = 2
#: Every line opens with this, which is how a reader tells a torn line from a broken row in another file.
LINE_OPENING = '{"log_format": '
OWNER_ONLY = 0o600

#: The keys of a run's metadata that every log keeps. It is a list, and no pattern, since `secret_id` is a secret.
ID_KEYS = (
    "id",
    "chat_id",
    "conversation_id",
    "correlation_id",
    "customer_id",
    "message_id",
    "request_id",
    "response_id",
    "run_id",
    "session_id",
    "span_id",
    "tenant_id",
    "thread_id",
    "ticket",
    "ticket_id",
    "trace_id",
    "user_id",
)

_logger = logging.getLogger("featuregap_rag")


class Log(os.PathLike[str]):
    """A log's path, and the keys of a run's metadata that it keeps beside the usual ids. Pass it as `log=`."""

    def __init__(self, path: str | os.PathLike[str], metadata: Iterable[str] = ()) -> None:
        self.path = Path(path)
        self.metadata = (metadata,) if isinstance(metadata, str) else tuple(metadata)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Log({str(self.path)!r}, metadata={self.metadata!r})"


def allowed_metadata(metadata: Mapping[str, Any], named: Sequence[str] = ()) -> dict[str, Any]:
    """Return the `named` entries, and those ids that are plain values. `threadId` counts as `thread_id`."""
    id_keys = {_without_separators(key) for key in ID_KEYS}
    allowed = {}
    for key, value in metadata.items():
        is_id = _without_separators(str(key)) in id_keys and isinstance(value, str | int | uuid.UUID)
        if is_id or key in named:
            allowed[key] = value
    return allowed


def append_line(path: Path, record: dict[str, Any]) -> None:
    """Append `record`, safely beside other processes. A line that a crash tore is left as it is, and costs no other."""
    line = json.dumps({"log_format": LOG_FORMAT, **record}).encode() + b"\n"
    with FileLock(f"{path}.lock", mode=OWNER_ONLY), open(path, "a+b", opener=_open_for_owner) as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                line = b"\n" + line
        file.write(line)


def make_private(path: Path) -> None:
    """Create the file for its owner alone, or close it to the world. What its owner shares with a group stays so."""
    with open(path, "ab", opener=_open_for_owner):
        mode = path.stat().st_mode
    if stat.S_ISREG(mode) and mode & stat.S_IRWXO:
        path.chmod(OWNER_ONLY)


class Observers:
    """Hands each score, with its text, to the user's `on_score` and log. Their faults never fail the app."""

    def __init__(
        self, on_score: Callable[[Score], Any] | None = None, log: str | os.PathLike[str] | None = None
    ) -> None:
        self._on_score = on_score
        self._named_keys = log.metadata if isinstance(log, Log) else ()
        self._log = None if log is None else Path(log).resolve()
        if self._log:
            try:
                self._log.parent.mkdir(parents=True, exist_ok=True)
                make_private(self._log)
            except OSError as error:
                raise FeatureGapError(f"cannot write the log {self._log}: {error.strerror}") from error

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
        """Log the answer and call `on_score`. `metadata` is all of the run's; the log keeps what is allowed."""
        try:
            if self._log:
                row: dict[str, Any] = {
                    "id": uuid.uuid4().hex,
                    "time": datetime.now(UTC).isoformat(timespec="seconds"),
                    "question": question,
                    "answer": score.answer,
                    "writer": writer,
                    "context": passages_of(context),
                }
                extras: dict[str, Any] = {
                    "sources": sources_of(context),
                    "history": history_of(history),
                    "logprobs": logprobs_of(logprobs),
                    "metadata": allowed_metadata(metadata or {}, self._named_keys),
                }
                row |= {name: value for name, value in extras.items() if any(value or ())}
                append_line(self._log, to_jsonable_python(row | {"score": score}, fallback=str, inf_nan_mode="null"))
        except Exception as error:
            _logger.error("cannot write to the log %s: %s", self._log, describe(error))
        try:
            if self._on_score:
                self._on_score(score)
        except Exception:
            _logger.exception("on_score raised")


def _without_separators(key: str) -> str:
    return "".join(filter(str.isalnum, key)).casefold()


def _open_for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, OWNER_ONLY)
