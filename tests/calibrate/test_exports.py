"""Invented rows, laid out as each tool's source writes its exports."""

import json

import pandas
import pytest
from langchain_core.documents import Document
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage
from llama_index.core.evaluation import QueryResponseDataset
from llama_index.core.schema import NodeWithScore, TextNode

from featuregap_rag import FeatureGapError, FeatureGapWarning
from featuregap_rag.calibrate.data.files import read_rows
from tests.support import read_lines

Q, C, A, R = "When was the Curlew built?", ["The Curlew dates from 1998.", "She's 31 m long."], "In 1989.", "1998"
ASKED = {"question": Q, "context": C}
RUN, DATASET, ANSWERED = ASKED | {"answer": A, "references": [R]}, ASKED | {"references": [R]}, ASKED | {"answer": A}
INPUTS = {"inputs.question": Q, "inputs.context": C}
DOCUMENTS = [Document(each, metadata={"page": 1}) for each in C]
RAN = {"error": None, "execution_time": 1.0, "example_id": "e"}
AZURE = {"inputs.query": Q, "inputs.ground_truth": R, "outputs.f1.f1_result": "fail", "line_number": 0}
DEEPEVAL = {"input": Q, "actualOutput": A, "expectedOutput": R, "retrievalContext": C, "success": True}
SQUAD = {"id": "a", "question": Q, "answers": [{"answer_start": 22, "text": R}]}
CHOICES = {"choices": [{"message": {"role": "assistant", "content": A}, "finish_reason": "stop"}]}

ROWS = {
    "langsmith experiment": (INPUTS | {"outputs.answer": A, "reference.answer": R} | RAN, RUN),
    "langsmith, other keys": (INPUTS | {"outputs.said": A, "reference.wanted": R} | RAN, RUN),
    "langsmith, no references": (INPUTS | {"outputs.answer": A} | RAN, ANSWERED),
    "langsmith, trimmed": (INPUTS | {"outputs.output": A}, ANSWERED),
    "langsmith, retrieved": (
        {"input.question": Q, "outputs.context": DOCUMENTS, "outputs.answer": A, "reference.contexts": ["Other."]}
        | RAN,
        ANSWERED,
    ),
    "langsmith, objects": ({"inputs": ASKED, "reference_outputs": {"answer": R}, "outputs": {"answer": A}}, RUN),
    "langsmith, an agent": (
        {"inputs.messages": [HumanMessage(Q)], "outputs.messages": [HumanMessage(Q), AIMessage(A)], "context": C} | RAN,
        ANSWERED,
    ),
    "langsmith run": ({"inputs": ASKED, "outputs": {"answer": A}, "trace_id": "t"}, ANSWERED),
    "langsmith dataset": ({"inputs": ASKED, "outputs": {"answer": R}, "dataset_id": "d"}, DATASET),
    "azure": (AZURE | {"inputs.context": C, "inputs.response": A}, RUN),
    "azure, a target": (AZURE | {"inputs.response": "Stale.", "outputs.context": C, "outputs.response": A}, RUN),
    "deepeval, joined": ({"input": Q, "expected_output": R, "retrieval_context": "|".join(C), "context": "x"}, DATASET),
    "deepeval, sources": (
        {"input": Q, "retrieval_context": [f"deepeval_source=a.pdf,deepeval_context={each}" for each in C]},
        ASKED,
    ),
    "langfuse item": ({"input": ASKED, "expectedOutput": {"answer": R}, "sourceTraceId": None}, DATASET),
    "langfuse trace": ({"timestamp": "t", "input": json.dumps(ASKED), "output": json.dumps(A)}, ANSWERED),
    "langfuse, observed": (
        {"timestamp": "t", "input": {"args": [Q], "kwargs": {}}, "output": {"answer": A, "contexts": C}},
        ANSWERED,
    ),
    "phoenix dataset": ({"id": "e", "node_id": "n", "input": ASKED, "output": {"answer": R}}, DATASET),
    "phoenix dataset, flat": ({"id": "e", "node_id": "n", **INPUTS, "output.answer": R}, DATASET),
    "phoenix experiment": (
        {"example_id": "e", "repetition_number": 1, "input": ASKED, "reference_output": {"answer": R}, "output": A},
        RUN,
    ),
    "phoenix spans": ({"context.span_id": "s", "input": Q, "output": A, "reference": C}, ANSWERED),
    "mlflow dataset": ({"inputs": ASKED, "outputs": {"response": A}, "expectations": {"expected_response": R}}, RUN),
    "mlflow, bare": ({"inputs": ASKED, "outputs": A}, ANSWERED),
    "mlflow results": (
        {"trace_id": "t", "expected_response/value": R, "request": ASKED, "response": CHOICES, "state": "OK"},
        RUN,
    ),
    "mlflow agents": (
        {"request": Q, "response": A, "expected_response": R, "retrieved_context": [{"content": each} for each in C]},
        RUN,
    ),
    "squad, flat": (ASKED | {"answers": {"text": [R], "answer_start": [22]}}, DATASET),
    "squad, no answer": (ASKED | {"answers": {"text": [], "answer_start": []}}, ASKED | {"references": []}),
    "retrieval qa": ({"query": Q, "result": A, "source_documents": DOCUMENTS}, ANSWERED),
    "ragas, no answer": (
        ASKED | {"ground_truth": "The answer to given question is not present in context"},
        ASKED | {"references": []},
    ),
    "an app's own": ({"input": ASKED, "output": {"answer": A, "references": ["a.pdf"]}, "latency": 1}, ANSWERED),
    "haystack": ({"question": Q, "contexts": C, "answer": R, "predicted_answer": A}, RUN),
    **{name: ({"question": Q, "knowledge": C, name: R}, DATASET) for name in ("right_answer", "gt_answer", "truth")},
}


def understood(data, **options):
    rows = read_rows(data, notes=[], **options)
    return [{name: value for name, value in row.as_json().items() if name != "id"} for row in rows]


def saved(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document, default=dumpd))
    return tmp_path / "a.json"


@pytest.mark.parametrize("name", ROWS)
def test_a_tools_row_as_json_and_as_pandas_writes_it(tmp_path, name):
    row, expected = ROWS[name]
    assert understood(saved(tmp_path, [row])) == [expected]
    assert understood(saved(tmp_path, row)) == [expected]
    pandas.DataFrame([row]).to_csv(tmp_path / "a.csv")
    assert understood(tmp_path / "a.csv") == [expected]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"rows": [ROWS["azure"][0]], "metrics": {"f1": 0}, "studio_url": None}, [RUN]),
        ({"testCases": [DEEPEVAL], "metricsScores": [{"metric": "Faithfulness"}]}, [RUN]),
        ({"testRunData": {"testCases": [DEEPEVAL] * 2, "prompts": [{"alias": "a"}]}}, [RUN] * 2),
        ({"columns": ["inputs", "context", "target", "outputs"], "data": [[Q, C, R, A]]}, [RUN]),
        ({"inputs": "a.csv", "scores": [{"f1": 1}], "results": [RUN]}, [RUN]),
        ({"question": {"0": Q}, "context": {"0": C}}, [ASKED]),
        (
            {"data": [{"title": "T", "paragraphs": [{"context": C, "qas": [SQUAD, SQUAD | {"answers": []}]}]}]},
            [DATASET, ASKED | {"references": []}],
        ),
    ],
)
def test_where_a_documents_rows_lie(tmp_path, document, expected):
    assert understood(saved(tmp_path, document)) == expected


def test_conversations_that_are_passed_over_are_named(tmp_path):
    with pytest.warns(FeatureGapWarning) as caught:
        read_rows(saved(tmp_path, {"testCases": [DEEPEVAL], "conversationalTestCases": [{"turns": []}]}))
    assert "'conversationalTestCases' are not read" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_llama_indexs_responses_are_references(tmp_path):
    QueryResponseDataset.from_qr_pairs([(Q, R)]).save_json(str(tmp_path / "a.json"))
    assert understood(tmp_path / "a.json", needs_context=False) == [{"question": Q, "references": [R]}]


@pytest.mark.parametrize(
    "context",
    [
        [[C[0]], [C[1]]],
        [C, []],
        [{"text": each, "title": "T"} for each in C],
        [{"document.content": each} for each in C],
        [dumpd(each) for each in DOCUMENTS],
        [NodeWithScore(node=TextNode(text=each)).model_dump(mode="json") for each in C],
        f"[array([{C[0]!r}], dtype=object)\n array([{C[1]!r}], dtype=object)]",
        f"[{{'text': {C[0]!r}}}\n {{'text': {C[1]!r}}}]",
    ],
)
def test_passages_in_lists_and_objects(context):
    assert understood([{"question": Q, "context": context}]) == [ASKED]


@pytest.mark.parametrize("context", [[["Curlew", C]], {"title": ["Curlew"], "sentences": [C]}])
def test_a_title_stays_with_its_sentences(context):
    assert read_rows([{"question": Q, "context": context}])[0].context == [f"Curlew\n{' '.join(C)}"]


def test_a_markdown_table_is_not_split_at_its_pipes():
    table = "| Boat | Year |\n|---|---|\n| Curlew | 1998 |"
    assert read_rows([{"input": Q, "retrieval_context": table}])[0].context == [table]


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"inputs": ASKED, "outputs": {"answer": R}}, "outputs.answer"),
        ({"input_question": Q, "input_context": C, "output_answer": R}, "output_answer"),
        ({"input": ASKED, "output": {"answer": R}, "metadata": {}}, "output.answer"),
    ],
)
def test_the_user_says_whether_outputs_are_answers_or_references(row, column):
    with pytest.raises(FeatureGapError, match=f"'{column}' could be the answer or the reference"):
        read_rows([row])
    assert understood([row], columns={"references": column}) == [DATASET]
    assert understood([row], columns={"answer": column}) == [ASKED | {"answer": R}]
    assert understood([row | {"wanted": A}], columns={"references": "wanted"})[0]["answer"] == R


@pytest.mark.parametrize("name", ["response", "prediction", "Generated Answer", "rag_response", "ModelReply"])
def test_an_answer_beside_an_apps_answer_may_be_the_reference(name):
    row = ASKED | {"answer": R, name: A}
    with pytest.raises(FeatureGapError, match="could be the answer or the reference"):
        read_rows([row])
    assert understood([row], columns={"answer": name, "references": "answer"}) == [RUN]


@pytest.mark.parametrize("name", ["bot_answer", "Chatbot Response"])
def test_the_local_model_does_not_answer_unasked_in_place_of_an_app(name):
    row = DATASET | {name: A}
    with pytest.raises(FeatureGapError, match=f"'{name}' could be your app's answer"):
        read_rows([row])
    assert understood([row], columns={"answer": name}) == [RUN]
    with pytest.warns(FeatureGapWarning, match="unused columns"):
        assert read_rows([row], {"answer": "-"})[0].answer is None


@pytest.mark.parametrize("failed", [INPUTS | RAN | {"error": "Timeout"}, INPUTS | RAN, ASKED | {"status": "error"}])
def test_a_failed_run_is_counted_and_skipped(failed):
    with pytest.warns(FeatureGapWarning, match="skipped 2 rows, the first at row 1: the run failed"):
        (row,) = read_rows([failed, failed, INPUTS | RAN | {"outputs.answer": A}])
    assert row.answer == A


def test_a_row_without_references_is_read_like_its_neighbours():
    bare = {"inputs": ASKED, "outputs": {"answer": A}}
    whole = bare | {"expectations": {"expected_response": R}}
    assert understood([bare, whole]) == [ANSWERED, RUN]
    with pytest.raises(FeatureGapError, match="goes on like an app's run"):
        read_rows([bare] * 200 + [whole])


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("azure_evaluate.json", "It was built in 1987."),
        ("deepeval_test_run.json", "It was built in 1987."),
        ("langsmith_experiment.csv", "It was built in 1987."),
        ("worded_labels.jsonl", "It was built in 1987."),
        ("squad.json", None),
    ],
)
def test_shared_samples(shared, cli, name, answer):
    row = read_lines(cli("check", shared / "failing" / "files" / name).stdout)[0]
    assert row["context"] == ["The Marlow ferry was built in 1987."]
    assert row["references"] == ["1987"]
    assert row.get("answer") == answer
