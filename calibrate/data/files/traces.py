"""Makes one record of each trace: what the app was asked and said, with what its retriever found."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from .literals import unpacked
from .names import RETRIEVED, plain
from .paths import value_at
from .records import Record
from .spans import Span, span_of, spans_inside

_Cells = list[tuple[str, Any]]

_PARTS_OF_RETRIEVAL = ("RETRIEVER", "RERANKER", "EMBEDDING")
# The assertions of promptfoo whose value is a whole right answer.
_REFERENCE_ASSERTIONS = ("factuality", "model-graded-factuality", "equals", "similar", "context-recall")


def joined(records: Iterable[Record]) -> Iterator[Record]:
    """Yield a record for each trace of a span table. Any other record gains what its tool keeps deep inside it."""
    rest = iter(records)
    first = next(rest, None)
    if first is None:
        return
    if span_of(first) is None:
        yield from map(_unfolded, chain([first], rest))
        return
    traces: dict[str, list[Span]] = defaultdict(list)
    roots = 0
    for record in chain([first], rest):
        span = span_of(record)
        if span is None:
            yield record
            continue
        roots += span.depth == 0  # a trace's own log names no trace, and lists its root first
        traces[span.trace or str(roots)].append(span)
    yield from map(_record_of_trace, traces.values())


def _record_of_trace(spans: Sequence[Span]) -> Record:
    """The outermost span with an input stands for the app: those above it are a web framework's."""
    asked = [span for span in spans if span.has_input]
    answering = [span for span in asked if span.kind not in _PARTS_OF_RETRIEVAL]
    depths = _depths(spans)
    app = min(answering or asked or spans, key=lambda span: depths[span.id])
    cells = [*app.record.cells, *_retrieved(spans)]
    if not answering:
        cells = [(name, value) for name, value in cells if plain(name) not in ("output", "attributes_output_value")]
    return replace(app.record, cells=cells, is_traffic=True, needs_answer=bool(answering), has_failed=app.has_failed)


def _depths(spans: Sequence[Span]) -> dict[str, int]:
    """Return how far below a root each span lies. One whose parent was not exported lies below every root."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent].append(span)
    depths = {span.id: span.depth or 0 for span in children[""]}
    known = {span.id for span in spans}
    depths |= {span.id: 1 for span in spans if span.parent and span.parent not in known}
    waiting = list(depths)
    while waiting:
        parent = waiting.pop()
        for child in children.pop(parent, []):
            depths[child.id] = depths[parent] + 1
            waiting.append(child.id)
    return {span.id: depths.get(span.id, len(spans)) for span in spans}


def _retrieved(spans: Sequence[Span]) -> _Cells:
    """Return a cell with what the rerankers kept or, without one, what the outermost retrievers found."""
    rerankers = [span for span in spans if span.kind == "RERANKER" and span.documents]
    sources = rerankers or [span for span in spans if span.kind == "RETRIEVER"]
    if not sources:
        return []
    inner = _ids_below(sources, spans)
    documents = []
    for span in sources:
        found = unpacked(span.documents)
        if span.id not in inner:
            documents += found if isinstance(found, list) else [found]
    return [(RETRIEVED, documents)]


def _ids_below(tops: Sequence[Span], spans: Sequence[Span]) -> set[str]:
    children = defaultdict(list)
    for span in spans:
        if span.parent:
            children[span.parent].append(span.id)
    below = set()
    waiting = [span.id for span in tops]
    while waiting:
        found = children.pop(waiting.pop(), [])
        below.update(found)
        waiting += found
    return below


def _unfolded(record: Record) -> Record:
    names = {plain(name) for name, _ in record.cells}
    if "test_case" in names:
        return replace(record, cells=[*record.cells, *_asserted_references(record)])
    if names.isdisjoint({"spans", "info", "observations", "assessments"}):
        return record
    spans = spans_inside(record)
    cells = [*record.cells, *_retrieved(spans), *_assessments(record)]
    if not spans:
        return replace(record, cells=cells)
    if value_at(record, "info.trace_id"):
        cells = _mlflow_summary(record, spans) + cells[len(record.cells) :]
    has_failed = any(span.has_failed for span in spans if not span.parent)
    return replace(record, cells=cells, is_traffic=True, needs_answer=True, has_failed=has_failed)


def _mlflow_summary(record: Record, spans: Sequence[Span]) -> _Cells:
    """Return the columns that MLflow's table has, for a trace that `Trace.to_json` wrote."""
    root = min(spans, key=lambda span: bool(span.parent)).record
    cells: _Cells = [("trace_id", value_at(record, "info.trace_id"))]
    for name, attribute in (("request", "spanInputs"), ("response", "spanOutputs")):
        value = value_at(root, f"attributes.mlflow.{attribute}")
        with suppress(ValueError, TypeError, RecursionError):
            value = json.loads(value)
        cells.append((name, value))
    return cells


def _assessments(record: Record) -> _Cells:
    """Return MLflow's expectations as `expectations.NAME`, and its feedback as `assessments.NAME`."""
    listed = unpacked(value_at(record, "assessments", "info.assessments"))
    cells = {}
    for assessment in listed if isinstance(listed, list) else ():
        if not isinstance(assessment, dict) or assessment.get("valid") is False:
            continue
        for kind, prefix in (("expectation", "expectations"), ("feedback", "assessments")):
            if isinstance(assessment.get(kind), dict):
                cells[f"{prefix}.{assessment.get('assessment_name')}"] = assessment[kind].get("value")
    return list(cells.items())


def _asserted_references(record: Record) -> _Cells:
    """Return the right answers that a promptfoo test asserts. A template or a file's name is none."""
    assertions = unpacked(value_at(record, "testCase.assert"))
    references = []
    for assertion in assertions if isinstance(assertions, list) else ():
        if isinstance(assertion, dict) and assertion.get("type") in _REFERENCE_ASSERTIONS:
            value = assertion.get("value")
            if isinstance(value, str) and value.startswith("{{") and value.endswith("}}"):
                value = value_at(record, f"vars.{value[2:-2].strip()}")
            if value is not None and "{{" not in str(value) and not str(value).startswith("file://"):
                references.append(value)
    return [("asserted", references)] if references else []
