"""From one record to one row."""

from typing import Any, get_args

from pydantic import ValidationError

from featuregap_rag.score import Score, Writer

from ..rows import Row
from .cells import answer_of, passages_in, references_in, text_of
from .columns import Cell, Columns
from .extras import EXTRAS
from .literals import opens_a_list, unpacked
from .messages import is_chat, last_turn, messages_in
from .names import RETRIEVED, plain
from .paths import value_at
from .records import Ambiguous, BadRow, FailedRun, Record


def row_of(record: Record, known: Columns, needs_context: bool, number: int) -> Row | None:
    """None for a blank record."""
    if record.fault:
        raise BadRow(record.fault)
    picked = known.pick(record)
    extras = {field: picked.pop(field) for field in EXTRAS if field in picked}
    if all(value is None for _, value in picked.values()) and (picked or not record.cells):
        return None
    has_answer = picked.get("answer", ("", None))[1] is not None
    if record.has_failed or (not has_answer and _lacks_its_answer(record, known)):
        raise FailedRun("the run failed or gave no answer")
    fields: dict[str, Any] = {}
    for field, (name, value) in picked.items():
        try:
            fields |= {field: None} if value is None else _convert(field, name, value, known)
        except BadRow as error:
            raise type(error)(f"{name!r} {error}") from None
    if fields.pop("declined", False) and fields.get("references") is None and fields.get("answer") is not None:
        fields["correct"] = False  # it counts only if the answer reads as an attempt, and then nothing shows it right
    if not fields.get("question"):
        raise BadRow("the question is missing")
    if needs_context and "context" not in fields:
        raise BadRow("the context is missing")
    if fields.get("correct") is not None and fields.get("answer") is None:
        raise BadRow("it says whether the answer is correct, but has no answer")
    written = picked.get("answer", ("", None))[1]
    fields |= _extras(
        extras, fields | {"written": written if isinstance(written, str) else fields.get("answer")}, known
    )
    if needs_context or fields.get("context"):
        fields["context"] = list(filter(None, fields["context"] or []))
    return Row(**fields, score=_logged_score(record), number=number, place=record.place)


def _lacks_its_answer(record: Record, known: Columns) -> bool:
    """Return whether a record with no answer is of a run that failed, and no question for the model."""
    if "answer" in known.left_empty:
        return False
    status = str(value_at(record, "status", "state", "status_code", "level")).casefold()
    has_error = bool(value_at(record, "error", "response.error")) or status in ("error", "failed")
    return has_error or record.needs_answer or known.has_outputs


def _convert(field: str, name: str, value: Any, known: Columns) -> dict[str, Any]:
    if field in ("question", "answer", "references") and plain(name) != field:
        value = _messages(value)
    if field == "question":
        return _question(value)
    if field == "answer":
        return {field: answer_of(last_turn(value, "assistant") if is_chat(value) else value)}
    if field == "context":
        passages = passages_in(value, None if "." in name else known.shape.joiner)
        return {field: list(dict.fromkeys(passages)) if name == RETRIEVED else passages}  # searches can overlap
    if field == "references":
        return {field: references_in(last_turn(value, "assistant") if is_chat(value) else value)}
    if field == "correct":
        if not text_of(value):
            return {}
        correct = known.labels.correct(value, "correct" in known.chosen or "correct" in plain(name))
        return {field: correct, "declined": correct is None}
    if field == "writer":  # in other people's files this is some author's name
        return {field: value if value in get_args(Writer) else None}
    return {field: value if field == "id" and type(value) is int else text_of(value) or None}


def _question(value: Any) -> dict[str, Any]:
    if is_chat(value):
        return {"question": text_of(last_turn(value, "user")), "history": messages_in(value[:-1]) or None}
    if isinstance(value, dict):
        raise BadRow("is an object; name its text with --column question=NAME.KEY")
    if isinstance(value, list) and len(value) > 1:  # such as a traced function's arguments
        raise Ambiguous("holds several values that could be the question; choose one with --column question=NAME[0]")
    if isinstance(value, list) and value:
        value = value[0]
    return {"question": text_of(value)}


def _messages(value: Any) -> Any:
    """Return the chat messages or a completion's choices that a text holds, and any other value as it is."""
    if not (isinstance(value, str) and opens_a_list(value)):
        return value
    found = unpacked(value)
    if not isinstance(found, list):
        return value
    is_completion = found and isinstance(found[0], dict) and {"message", "finish_reason"} <= found[0].keys()
    return found if is_completion or is_chat(found) else value


def _extras(cells: dict[str, Cell], fields: dict[str, Any], known: Columns) -> dict[str, Any]:
    """Return the optional fields. Other tools use their names too, so a value that does not fit is only reported."""
    extras = {}
    for field, (name, value) in cells.items():
        if value is None:
            continue
        try:
            found = EXTRAS[field](unpacked(value), fields)
            if found is not None:
                extras[field] = found
        except ValueError as error:
            if field in known.chosen:
                raise BadRow(f"{name!r} {error}") from None
            known.usage.note_unreadable(name, str(error))
    return extras


def _logged_score(record: Record) -> Score | None:
    flat = {name.removeprefix("score."): value for name, value in record.cells if name.startswith("score.")}
    fields = next((value for name, value in record.cells if name == "score" and isinstance(value, dict)), flat)
    try:
        return Score.model_validate(fields) if fields else None
    except ValidationError:  # some other tool's score
        return None
