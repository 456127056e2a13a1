"""Invented traces, laid out as Phoenix, Langfuse, MLflow and promptfoo export them."""

import json

import pandas
import pytest

from featuregap_rag import FeatureGapError
from featuregap_rag.calibrate.data.files import read_rows

QUESTION, PASSAGES, ANSWER = "When was the Curlew built?", ["It dates from 1998.", "It is 31 m long."], "In 1989."
ROW = (QUESTION, PASSAGES, ANSWER)


def phoenix(name, parent, kind, trace="t", status="OK", **attributes):
    span = {"name": name, "span_kind": kind, "parent_id": parent and trace + parent, "status_code": status}
    span |= {"context.span_id": trace + name, "context.trace_id": trace}
    return span | {f"attributes.{key.replace('__', '.')}": value for key, value in attributes.items()}


def documents(passages):
    return [{"document.content": passage} for passage in passages]


def langfuse(name, parent, given, output, kind="SPAN"):
    span = {"id": name, "traceId": "t", "parentObservationId": parent, "type": kind, "name": name}
    return span | {"startTime": "2026-01-05T10:00:00Z", "input": given, "output": output}


def mlflow(name, parent, kind, given, output):
    attributes = {"mlflow.spanType": kind, "mlflow.spanInputs": given, "mlflow.spanOutputs": output}
    attributes = {key: json.dumps(value) for key, value in attributes.items()}
    return {"span_id": name, "parent_span_id": parent, "attributes": attributes}


APP = {"input__value": QUESTION, "output__value": ANSWER}
PHOENIX = [
    phoenix("llm", "query", "LLM", input__value="The whole prompt", output__value="A draft"),
    phoenix("inner", "outer", "RETRIEVER", input__value=QUESTION, retrieval__documents=documents(["Discarded."])),
    phoenix("outer", "query", "RETRIEVER", input__value=QUESTION, retrieval__documents=documents(PASSAGES)),
    phoenix("query", "http", "CHAIN", **APP),
    phoenix("http", None, "UNKNOWN"),
]
LANGFUSE = [
    langfuse("write", "rag", [{"role": "user", "content": "The whole prompt"}], "A draft", "GENERATION"),
    langfuse("look_up", "rag", QUESTION, {"documents": PASSAGES}, "RETRIEVER"),
    langfuse("rag", None, {"args": [], "kwargs": {"question": QUESTION, "k": 2}}, ANSWER),
]
MLFLOW = [
    mlflow("rag", None, "CHAIN", {"question": QUESTION}, ANSWER),
    mlflow("find", "rag", "RETRIEVER", {"query": QUESTION}, [{"page_content": passage} for passage in PASSAGES]),
]
EXPORTS = {
    "phoenix": PHOENIX,
    "phoenix, reranked": [
        phoenix("query", None, "CHAIN", **APP),
        phoenix("find", "query", "RETRIEVER", retrieval__documents=documents(["Discarded.", *PASSAGES])),
        phoenix("rank", "query", "RERANKER", reranker__output_documents=documents(PASSAGES)),
    ],
    "langfuse": LANGFUSE,
    "langfuse, by name": [
        langfuse("rag", None, {"args": [QUESTION, 2], "kwargs": {}}, ANSWER),
        *(langfuse(f"retrieve_{count}", "rag", QUESTION, PASSAGES[:count]) for count in (1, 2)),
    ],
    "langfuse, whole": [{"timestamp": "t", "input": QUESTION, "output": ANSWER, "observations": LANGFUSE}],
    "mlflow": [{"trace_id": "t", "request": {"question": QUESTION}, "response": ANSWER, "spans": MLFLOW}],
    "mlflow, to_json": [{"info": {"trace_id": "t"}, "data": {"spans": MLFLOW}}],
}


def understood(data, **options):
    return [(row.question, row.context, row.answer) for row in read_rows(data, notes=[], **options)]


@pytest.mark.parametrize("name", EXPORTS)
def test_a_trace_is_one_row(tmp_path, name):
    (tmp_path / "a.json").write_text(json.dumps(EXPORTS[name]))
    pandas.DataFrame(EXPORTS[name]).to_csv(tmp_path / "a.csv")
    assert understood(tmp_path / "a.json") == understood(tmp_path / "a.csv") == [ROW]


def test_the_user_says_which_of_a_functions_arguments_is_the_question():
    spans = [*LANGFUSE[:2], langfuse("rag", None, json.dumps({"args": ["user-7", QUESTION], "kwargs": {}}), ANSWER)]
    with pytest.raises(FeatureGapError, match=r"'input\.args' holds several values .* --column question="):
        understood(spans)
    assert understood(spans, columns={"question": "input.args[1]"}) == [ROW]


def test_phoenixs_numbered_attributes():
    numbered = {f"retrieval.documents.{at}.document.content": passage for at, passage in enumerate(PASSAGES)}
    app = {"input.value": QUESTION, "output.value": ANSWER}
    spans = [
        {"context": {"trace_id": "t", "span_id": "a"}, "span_kind": "CHAIN", "attributes": app},
        {"context": {"trace_id": "t", "span_id": "b"}, "span_kind": "RETRIEVER", "attributes": numbered},
    ]
    assert understood([spans[0], spans[1] | {"parent_id": "a"}]) == [ROW]


def test_traces_that_failed_or_retrieved_nothing_are_counted():
    failed = phoenix("query", None, "CHAIN", "failed", "ERROR", **APP)
    chat = phoenix("query", None, "CHAIN", "chat", **APP)
    notes = []
    assert len(read_rows([failed, *PHOENIX[:2], chat, *PHOENIX[2:]], notes=notes)) == 1
    assert notes[:2] == [
        "skipped 1 row, row 1: the run failed or gave no answer",
        "skipped 1 row, row 4: the context is missing",
    ]
    with pytest.raises(FeatureGapError, match="the run failed"):
        read_rows([failed, PHOENIX[2] | {"context.trace_id": "failed"}])


def test_mlflows_assessments_give_references_and_labels():
    assessments = [
        {"assessment_name": "expected_response", "expectation": {"value": "1998"}, "valid": True},
        {"assessment_name": "approved", "feedback": {"value": False}, "valid": True},
        {"assessment_name": "approved", "feedback": {"value": True}, "valid": False},
    ]
    (row,) = read_rows([EXPORTS["mlflow"][0] | {"assessments": assessments}], {"correct": "assessments.approved"})
    assert (row.references, row.correct) == (["1998"], False)


def test_promptfoos_results(tmp_path):
    assertions = [{"type": "factuality", "value": "{{ wanted }}"}, {"type": "llm-rubric", "value": "It is polite."}]
    test = {"vars": {"query": QUESTION, "context": PASSAGES, "wanted": "1998"}, "testCase": {"assert": assertions}}
    results = [test | {"error": "Timeout"}, test | {"error": "An assertion failed", "response": {"output": ANSWER}}]
    (tmp_path / "a.json").write_text(json.dumps({"evalId": "e", "results": {"results": results}}))
    (row,) = read_rows(tmp_path / "a.json", notes=[])
    assert (row.question, row.context, row.answer, row.references) == (*ROW, ["1998"])


@pytest.mark.parametrize(
    "name",
    [
        "phoenix_all_spans.csv",
        "phoenix_span_named_query.csv",
        "mlflow_traces.csv",
        "langfuse_trace_log.json",
        "promptfoo_output.json",
        "haystack_answer_is_reference.csv",
    ],
)
def test_shared_samples(shared, name):
    rows = read_rows(shared / "failing" / "files" / name, notes=[])
    row = max(rows, key=lambda row: "Tessel" in row.question)
    assert len(rows) == (1 if "langfuse" in name else 2)
    assert row.context[0].startswith("The Tessel trail is 11 km long.")
    assert row.answer == "It is 11 km long."
    assert row.references == (None if name.startswith(("phoenix", "langfuse")) else ["11 km"])
