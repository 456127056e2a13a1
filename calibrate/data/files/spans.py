"""One span of a trace, as Phoenix, Langfuse and MLflow each export it."""

import re
from dataclasses import dataclass, replace
from typing import Any

from .literals import unpacked
from .paths import value_at
from .records import Record, record_of

# A Langfuse span has no kind unless the app gave it one, so its name has to tell.
_RETRIEVING = re.compile("retriev|search", re.IGNORECASE)
_RERANKING = re.compile("rerank", re.IGNORECASE)


@dataclass(frozen=True)
class Span:
    record: Record
    trace: str
    id: str
    parent: str  # empty for a root
    kind: str  # such as RETRIEVER or RERANKER
    has_input: bool
    has_failed: bool
    documents: Any  # what a retriever or a reranker gave; None for other spans
    depth: int | None = None  # where the export gives this, and no parent


def span_of(record: Record) -> Span | None:
    """Return the span that a row of a span table is, or None for any other row."""
    if value_at(record, "context.trace_id") and value_at(record, "span_kind", "attributes.openinference.span.kind"):
        return _phoenix_span(record)
    is_placed = any(value_at(record, name) is not None for name in ("trace_id", "depth"))
    if is_placed and value_at(record, "type") and value_at(record, "start_time"):
        return _langfuse_span(record)
    return None


def spans_inside(record: Record) -> list[Span]:
    """Return the spans that a row of whole traces holds in one of its cells."""
    readers = {"spans": _mlflow_span, "data.spans": _mlflow_span, "observations": _langfuse_span}
    for path, read in readers.items():
        listed = unpacked(value_at(record, path))
        if isinstance(listed, list):
            return [read(record_of(record.place, span)) for span in listed if isinstance(span, dict)]
    return []


def _phoenix_span(record: Record) -> Span:
    kind = _text(record, "span_kind", "attributes.openinference.span.kind").upper()
    documents = None
    if kind == "RETRIEVER":
        documents = _phoenix_documents(record, "retrieval.documents")
    elif kind == "RERANKER":
        documents = _phoenix_documents(record, "reranker.output_documents")
    # In JSON, `context` is an object of ids, and would be taken for the passages.
    cells = [(name, value) for name, value in record.cells if name != "context" or not isinstance(value, dict)]
    if len(cells) < len(record.cells):
        cells.append(("context.span_id", value_at(record, "context.span_id")))
    return Span(
        replace(record, cells=cells),
        trace=_text(record, "context.trace_id"),
        id=_text(record, "context.span_id"),
        parent=_text(record, "parent_id"),
        kind=kind,
        has_input=value_at(record, "attributes.input.value") is not None,
        has_failed=_text(record, "status_code") == "ERROR",
        documents=documents,
    )


def _phoenix_documents(record: Record, attribute: str) -> Any:
    """They are one list in a data frame, and numbered attributes in JSON."""
    listed = value_at(record, f"attributes.{attribute}")
    attributes = value_at(record, "attributes")
    if listed is not None or not isinstance(attributes, dict):
        return listed or []
    documents: list[Any] = []
    while (key := f"{attribute}.{len(documents)}.document.content") in attributes:
        documents.append(attributes[key])
    return documents


def _langfuse_span(record: Record) -> Span:
    kind = _text(record, "type").upper()
    output = unpacked(value_at(record, "output"))
    if kind != "GENERATION" and isinstance(output, list):
        if _RERANKING.search(_text(record, "name")):
            kind = "RERANKER"
        elif _RETRIEVING.search(_text(record, "name")):
            kind = "RETRIEVER"
    depth = _text(record, "depth")
    return Span(
        record,
        trace=_text(record, "trace_id"),
        id=_text(record, "id"),
        parent=_text(record, "parent_observation_id"),
        kind=kind,
        has_input=value_at(record, "input") is not None,
        has_failed=_text(record, "level") == "ERROR",
        documents=_documents(kind, output),
        depth=int(depth) if depth.isdecimal() else None,
    )


def _mlflow_span(record: Record) -> Span:
    kind = _text(record, "attributes.mlflow.spanType", "span_type").strip('"')
    return Span(
        record,
        trace=_text(record, "trace_id"),
        id=_text(record, "span_id", "context.span_id"),
        parent=_text(record, "parent_span_id", "parent_id"),
        kind=kind,
        has_input=value_at(record, "attributes.mlflow.spanInputs", "inputs") is not None,
        has_failed=_text(record, "status.code", "status_code").endswith("ERROR"),
        documents=_documents(kind, value_at(record, "attributes.mlflow.spanOutputs", "outputs")),
    )


def _documents(kind: str, output: Any) -> Any:
    if kind not in ("RETRIEVER", "RERANKER"):
        return None
    output = unpacked(output)
    if isinstance(output, dict):  # such as {"documents": […]}
        lists = [value for value in output.values() if isinstance(value, list)]
        if len(lists) == 1:
            return lists[0]
    return output or []


def _text(record: Record, *paths: str) -> str:
    value = value_at(record, *paths)
    return "" if value is None else str(value)
