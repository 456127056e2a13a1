"""Replies that show to be answers only when their run ends: those without documents, and structured ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic_core import to_jsonable_python

from .messages import answer_of, text_in
from .outputs import values_in
from .pairing import Run


def answers_among(waiting: Sequence[tuple[Run, AIMessage]], output: Any, has_answer: bool) -> list[tuple[Run, Any]]:
    """Those that stand in the run's output. A run without any other answer has its last plain reply for one."""
    values = list(values_in(output))
    texts = {
        (each if isinstance(each, str) else each.text).strip() for each in values if isinstance(each, str | BaseMessage)
    }
    replies = [(call, reply) for call, reply in waiting if not reply.tool_calls]
    plain = [(call, answer_of(reply)) for call, reply in replies]
    answers: list[tuple[Run, Any]] = [
        (call, answer_of(reply)) for call, reply in replies if reply.text.strip() in texts
    ]
    # Beside an answer, a structured reply is a grader's or a router's, unless the agent calls it its response.
    responses = [each["structured_response"] for each in values if _has(each, "structured_response")]
    for value in responses or ([] if has_answer or answers else values):
        fields = _fields(value)
        wrote = [
            (call, each["args"]) for call, reply in waiting for each in reply.tool_calls if _is_in(each["args"], fields)
        ]
        answers += [each for each in wrote[-1:] if each not in answers]
    return answers or ([] if has_answer else plain[-1:])


def direct_result(output: Any) -> str:
    """The text of a tool that ended its agent."""
    last = output["messages"][-1] if _has(output, "messages") and isinstance(output["messages"], list) else None
    return text_in(last) if isinstance(last, ToolMessage) and not _has(output, "structured_response") else ""


def _has(value: Any, name: str) -> bool:
    return isinstance(value, Mapping) and bool(value.get(name))


def _fields(value: Any) -> Mapping[str, Any]:
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return {} if isinstance(value, BaseMessage) else fields


def _is_in(arguments: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    """A parser may add defaults and convert some values."""
    if not arguments.keys() <= fields.keys():
        return False
    return any(to_jsonable_python(fields[name], fallback=str) == value for name, value in arguments.items())
