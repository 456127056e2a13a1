"""Replies that show to be answers only when their run ends: those without documents, and structured ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic_core import to_jsonable_python

from .messages import answer_of, text_in
from .outputs import values_in
from .pairing import Run


def answers_among(waiting: Sequence[tuple[Run, AIMessage]], output: Any, has_answer: bool) -> list[tuple[Run, Any]]:
    """Return the replies that stand in the run's output. A run with no other answer has its last plain reply."""
    values = list(values_in(output))
    texts = {value.strip() for value in values if isinstance(value, str)}
    texts.update(value.text.strip() for value in values if isinstance(value, BaseMessage))
    plain = [(call, reply) for call, reply in waiting if not reply.tool_calls]
    answers: list[tuple[Run, Any]] = [(call, answer_of(reply)) for call, reply in plain if reply.text.strip() in texts]

    # Beside an answer, a structured reply is a grader's or a router's, unless the agent calls it its response.
    structured = [value["structured_response"] for value in values if _has(value, "structured_response")]
    if not (structured or has_answer or answers):
        structured = values
    for value in structured:
        answer = _call_that_wrote(value, waiting)
        if answer and answer not in answers:
            answers.append(answer)
    if answers or has_answer:
        return answers
    return [(call, answer_of(reply)) for call, reply in plain[-1:]]


def _call_that_wrote(value: Any, waiting: Sequence[tuple[Run, AIMessage]]) -> tuple[Run, Any] | None:
    """Return the last model call whose tool call has this value's fields, with its arguments."""
    fields = _fields(value)
    for call, reply in reversed(waiting):
        for tool_call in reversed(reply.tool_calls):
            if _is_in(tool_call["args"], fields):
                return call, tool_call["args"]
    return None


def direct_result(output: Any) -> str:
    """Return the text of a tool that ended its agent, or an empty string."""
    if not _has(output, "messages") or _has(output, "structured_response"):
        return ""
    messages = output["messages"]
    if isinstance(messages, list) and isinstance(messages[-1], ToolMessage):
        return text_in(messages[-1])
    return ""


def _has(value: Any, name: str) -> bool:
    return isinstance(value, Mapping) and bool(value.get(name))


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, BaseMessage):
        return {}
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def _is_in(arguments: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    """Tell whether the fields were parsed from these arguments. A parser may add defaults and convert some values."""
    if not arguments.keys() <= fields.keys():
        return False
    return any(to_jsonable_python(fields[name], fallback=str) == value for name, value in arguments.items())
