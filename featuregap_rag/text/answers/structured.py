"""An answer that is a dictionary or a pydantic object, as the text that is scored."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from ...errors import FeatureGapError, describe


def answer_text(answer: Any, field: str | None = None) -> str:
    """All of it as JSON, or the value of `field`: a name, or a path with dots, which goes through lists."""
    if field is None and (answer is None or isinstance(answer, str)):
        return answer or ""
    if field is None and isinstance(answer, int | float | bytes):
        raise FeatureGapError(f"the answer must be text, a dictionary or a model, not {type(answer).__name__}")
    try:
        value = json.loads(_unfenced(answer), strict=False) if isinstance(answer, str) else to_jsonable_python(answer)
    except (ValueError, RecursionError) as error:
        wanted = f"JSON with the field {field!r}" if field else "text, a dictionary or a model"
        raise FeatureGapError(f"the answer must be {wanted}: {describe(error)[:200]}") from error
    for name in [] if field is None else [field] if isinstance(value, Mapping) and field in value else field.split("."):
        value = _under(value, name)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _unfenced(text: str) -> str:
    """Models put reasoning or a sentence before their JSON, and a fence around it."""
    if not text.lstrip().startswith(("{", "[")):
        text = text.rpartition("</think>")[2].strip()
    if text.lstrip().startswith(("{", "[")) or "```" not in text:
        return text
    return re.sub(r"(?i)\Ajson", "", text.partition("```")[2].rsplit("```", 1)[0])


def _under(value: Any, name: str) -> Any:
    if isinstance(value, list):
        is_index = name.isdecimal() and int(name) < len(value)
        return value[int(name)] if is_index else [_under(each, name) for each in value]
    if not isinstance(value, Mapping) or name not in value:
        held = f"; it has {', '.join(list(value)[:20])}" if isinstance(value, Mapping) else ""
        raise FeatureGapError(f"the answer has no field {name!r}{held}")
    return value[name]
