"""The optional columns. Other tools use these names too, so a value of another shape is passed over."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

_ROLES = {"human": "user", "ai": "assistant"}
_SHAPES: dict[str, TypeAdapter[Any]] = {
    "faults": TypeAdapter(list[tuple[int, int]]),
    "history": TypeAdapter(list[dict[str, str]]),
    "logprobs": TypeAdapter(list[dict[str, Any]]),
    "metadata": TypeAdapter(dict[str, Any]),
    "sources": TypeAdapter(list[str | None]),
}


def extras_of(cells: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    extras = {}
    for name, shape in _SHAPES.items():
        value = cells.get(name, cells.get("chat_history") if name == "history" else None)
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            value = json.loads(value) if isinstance(value, str) else value
            if name == "logprobs" and isinstance(value, dict):
                value = value["content"]
            if name == "history":
                pairs = [(turn["role"], turn["content"]) if isinstance(turn, dict) else turn for turn in value]
                value = [{"role": _ROLES.get(role, role), "content": text} for role, text in pairs]
            if name != "sources" or len(value) == len(fields.get("context") or []):
                extras[name] = shape.validate_python(value)
    return extras
