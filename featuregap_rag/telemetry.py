"""Records scores as OpenTelemetry's GenAI evaluation events, in an app that has set OpenTelemetry up."""

import json
import os
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from time import time_ns
from typing import Any

from .backends.protocol import ChatRequest, Event, Reply, Request
from .score import Score

_EVENT = "gen_ai.evaluation.result"
_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_is_silenced = ContextVar("featuregap_silenced", default=False)


@contextmanager
def silenced(is_on: bool = True) -> Iterator[None]:
    """For scores of an unfinished answer, and those that the caller will record with a policy's verdict."""
    token = _is_silenced.set(is_on or _is_silenced.get())
    try:
        yield
    finally:
        _is_silenced.reset(token)


def record(score: Score, question: str | None = None, action: str | None = None, reply_id: str | None = None) -> None:
    """Record a log event under the current span or, in an app that exports only traces, an event of that span."""
    if _is_silenced.get():
        return
    # Setting OpenTelemetry up imports these, so no other app pays for importing them.
    logs = sys.modules.get("opentelemetry.logs")
    trace = sys.modules.get("opentelemetry.trace")
    logger = logs.get_logger("featuregap_rag") if logs else None
    if logger and logger.enabled(event_name=_EVENT):
        logger.emit(event_name=_EVENT, timestamp=time_ns(), attributes=_attributes(score, question, action, reply_id))
    elif trace and trace.get_current_span().get_span_context().is_valid:
        _add_to_span(trace, _attributes(score, question, action, reply_id))


def _add_to_span(trace: Any, attributes: dict[str, Any]) -> None:
    """The convention wants messages as JSON text on spans, and as structure only on log events."""
    for name, value in attributes.items():
        if isinstance(value, list):
            attributes[name] = json.dumps(value, ensure_ascii=False)
    span = trace.get_current_span()
    if span.is_recording():
        span.add_event(_EVENT, attributes)
    else:  # it ended while the answer was scored in the background
        with trace.get_tracer("featuregap_rag").start_as_current_span("featuregap.score") as child:
            child.add_event(_EVENT, attributes)


def recorded(request: Request | ChatRequest | Reply, event: Event) -> Event:
    """The event, which is recorded if it is a reply."""
    if isinstance(event, Reply):
        record(event.score, getattr(request, "question", None))
    return event


async def each_recorded(request: ChatRequest, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
    async with aclosing(events):
        async for event in events:
            yield recorded(request, event)


def _attributes(score: Score, question: str | None, action: str | None, reply_id: str | None) -> dict[str, Any]:
    label = "unscored"
    explanation = f"not scored: {score.status}"
    if score.status == "scored":
        explanation = f"uncertainty {score.uncertainty:.2f} against the threshold {score.threshold:.2f}"
        label = "pass" if score.accepted else "fail"
    attributes: dict[str, Any] = {
        "gen_ai.evaluation.name": "featuregap.uncertainty",
        "gen_ai.evaluation.score.value": score.uncertainty,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.explanation": explanation,
        "gen_ai.response.id": reply_id,
        "error.type": {"error": "_OTHER", "too_long": "too_long"}.get(score.status),
        "featuregap.action": action,
    }
    for name in ("status", "threshold", "mode", "probe_id", "calibrated"):
        attributes[f"featuregap.{name}"] = getattr(score, name)
    if os.environ.get(_CAPTURE_VARIABLE, "").casefold() in ("true", "event_only", "span_and_event"):
        finish = "length" if score.truncated else "stop"
        attributes["gen_ai.input.messages"] = _messages("user", question) if question else None
        attributes["gen_ai.output.messages"] = _messages("assistant", score.answer, finish_reason=finish)
        attributes["featuregap.detail"] = score.detail  # an error's message may quote the input
    return {name: value for name, value in attributes.items() if value is not None}


def _messages(role: str, text: str, **more: str) -> list[dict[str, Any]]:
    return [{"role": role, "parts": [{"type": "text", "content": text}], **more}]
