"""The optional fields. Each function takes the value and the row's other fields, and raises `ValueError`."""

import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.text.logprobs import logprobs_of

from .messages import messages_in

Fields = Mapping[str, Any]


def _faults(value: Any, fields: Fields) -> list[tuple[int, int]]:
    """Spans count characters of the answer as written, which has since lost its margins and carriage returns."""
    answer = fields.get("answer") or ""
    written = fields["written"] or ""
    if not isinstance(value, list) or not all(_is_span(span, len(written)) for span in value):
        raise ValueError("must be [start, end] pairs inside the answer")

    margin = len(written) - len(written.lstrip())
    lost = [*range(margin), *(margin + found.start() for found in re.finditer("\r\n", written.lstrip()))]

    def moved(at: int) -> int:
        return min(at - bisect_left(lost, at), len(answer))

    return [(moved(start), moved(end)) for start, end in value]


def _is_span(value: Any, length: int) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2 and all(type(end) is int for end in value)
    return is_pair and 0 <= value[0] <= value[1] <= length


def _history(value: Any, _fields: Fields) -> list[dict[str, str]] | None:
    return messages_in(value) or None


def _logprobs(value: Any, _fields: Fields) -> list[dict[str, Any]] | None:
    try:
        tokens = logprobs_of(value)
    except FeatureGapError:
        tokens = None
    given = value.get("content", value) if isinstance(value, dict) else value
    if given and not tokens:
        raise ValueError("must be a list of objects, each with a token and its logprob")
    is_plain = isinstance(given, list) and all(isinstance(token, dict) for token in given)
    return (given if is_plain else [token.model_dump(exclude_none=True) for token in tokens or []]) or None


def _metadata(value: Any, _fields: Fields) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        raise ValueError("must be an object")
    return to_jsonable_python(value, inf_nan_mode="null", fallback=str) or None


def _sources(value: Any, fields: Fields) -> list[str | None] | None:
    passages = fields.get("context") or []  # blank ones are still there
    if not isinstance(value, list) or len(value) != len(passages) or not all(isinstance(s, str | None) for s in value):
        raise ValueError("must be a list with one source for each passage")
    return [source for source, passage in zip(value, passages, strict=True) if passage] or None


EXTRAS: dict[str, Callable[[Any, Fields], Any]] = {
    "faults": _faults,
    "history": _history,
    "logprobs": _logprobs,
    "metadata": _metadata,
    "sources": _sources,
}
