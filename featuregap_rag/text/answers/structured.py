"""An answer that is a dictionary or a pydantic object, as the text that is scored."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from ...errors import FeatureGapError, describe
from ..thinking import after_thinking

_JSON_OPENINGS = ("{", "[")
_FENCE = "```"


def answer_text(answer: Any, field: str | None = None) -> str:
    """Return the text to score: the answer itself, all of it as JSON, or the value of `field`.

    `field` is a name, or a path with dots, which goes through lists.
    """
    if field is None:
        if answer is None or isinstance(answer, str):
            return answer or ""
        if isinstance(answer, int | float | bytes):
            raise FeatureGapError(f"the answer must be text, a dictionary or a model, not {type(answer).__name__}")

    value = _json_value(answer, field)
    if field is not None:
        value = _value_at(value, field)
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _json_value(answer: Any, field: str | None) -> Any:
    """Return the answer as plain dictionaries, lists and scalars. Text is read as JSON."""
    try:
        if isinstance(answer, str):
            return json.loads(_json_in(answer), strict=False)
        return to_jsonable_python(answer)
    except (ValueError, RecursionError) as error:
        wanted = f"JSON with the field {field!r}" if field else "text, a dictionary or a model"
        raise FeatureGapError(f"the answer must be {wanted}: {describe(error)[:200]}") from error


def _json_in(text: str) -> str:
    """Return the text without the reasoning or the sentence that models put before JSON, and the fence around it."""
    if not text.lstrip().startswith(_JSON_OPENINGS):
        text = after_thinking(text).strip()
    if text.lstrip().startswith(_JSON_OPENINGS) or _FENCE not in text:
        return text
    _, _, after_fence = text.partition(_FENCE)
    fenced = after_fence.rsplit(_FENCE, 1)[0]
    return re.sub(r"(?i)\Ajson", "", fenced)


def _value_at(value: Any, field: str) -> Any:
    """Return the value of the field. A key that itself has dots comes before a path."""
    if isinstance(value, Mapping) and field in value:
        return value[field]
    for name in field.split("."):
        value = _child(value, name)
    return value


def _child(value: Any, name: str) -> Any:
    """Take one step of a path. In a list, a name is an index, or else it is looked up in every item."""
    if isinstance(value, list):
        if name.isdecimal() and int(name) < len(value):
            return value[int(name)]
        return [_child(item, name) for item in value]
    if not isinstance(value, Mapping) or name not in value:
        # Its keys are the writer's words, and this message goes to the reader of a withheld answer too.
        raise FeatureGapError(f"the answer has no field {name!r}")
    return value[name]
