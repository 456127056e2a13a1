"""What each tool's export looks like. A file has the first shape whose marks it bears."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Shape:
    """Lists of names are words in one string, spelled as `names.plain` does."""

    tool: str
    marks: tuple[str, ...] = ()  # alternatives, each a set of columns that must all be there; `*` is any text
    # The objects, or prefixes, that hold what the app was given, what it gave, and what it should have given.
    inputs: str = "input"
    outputs: str = "output"
    expected: str = "reference reference_output expected_output expectations"
    names: Mapping[str, str] = field(default_factory=dict)  # the tool's own names for a field
    bookkeeping: str = ""  # objects in which an unused column is no sign of a misreading
    joiner: str | None = None  # between passages in one text
    quotes_text: bool = False  # a text cell may be a JSON string
    is_ambiguous: bool = False  # the marks fit an app's outputs too, so the user is asked
    # In a JSON file: the keys that lead down to the rows, and the values that rows take from the objects above them.
    path: str = ""
    inherited: str = ""
    by_id: Mapping[str, str] = field(default_factory=dict)  # or the objects that map each row's id to a field

    @property
    def is_dataset(self) -> bool:
        """Its "outputs" are what the app should give."""
        return not self.outputs


#: Only a run leaves these, so a file with any of them is no dataset.
RUN_MARKS = (
    "error execution_time latency* start_time end_time timestamp trace_id run_id run session_id repetition_number "
    "line_number feedback* *_tokens actual_output"
)

SHAPES = (
    Shape(
        "Langfuse",  # dataset items, traces and observations
        ("input source_trace_id", "input output timestamp", "input output trace_name", "input type start_time"),
        inputs="input input_kwargs",
        names={"question": "input_args"},
        quotes_text=True,
    ),
    Shape(
        "MLflow's traces and results",
        ("request response trace_id", "request response request_id"),
        inputs="request",
        outputs="response",
        names={"references": "expected_response_value", "id": "trace_id request_id"},
        bookkeeping="trace_metadata",
    ),
    Shape("Phoenix's spans", ("input context context.span_id",), names={"id": "context_span_id"}),
    Shape(
        "Phoenix's spans",  # its older helpers call the retrieved text `reference`
        ("input context.span_id", "attributes.input.value", "context.span_id attributes.input"),
        inputs="input attributes_input_value",
        outputs="output attributes_output_value",
        names={"context": "reference attributes_retrieval_documents", "id": "context_span_id"},
    ),
    Shape("a Phoenix dataset", ("id node_id",), outputs="", expected="output"),
    Shape("a Phoenix dataset", ("input output.*",), outputs="", expected="output", is_ambiguous=True),
    Shape("a LangSmith dataset", ("inputs outputs dataset_id",), outputs="", expected="output"),
    Shape(
        "a LangSmith dataset",
        ("inputs outputs outputs.*", "input_* output_*"),
        outputs="",
        expected="output",
        is_ambiguous=True,
    ),
    Shape(
        "promptfoo",
        ("vars test_case", "vars response"),
        inputs="vars",
        outputs="response",
        names={"references": "asserted"},
        bookkeeping="grading_result prompt provider response test_case token_usage success",
    ),
    Shape(
        "Haystack's evaluation results",
        ("question* context* answer predicted_answer", "question* context* answers predicted_answers"),
        names={"answer": "predicted_answer predicted_answers", "references": "answer answers"},
    ),
    Shape("MLflow's table", ("inputs outputs",), names={"references": "target targets"}),
    Shape(
        "DeepEval",  # goldens, test cases and test runs
        ("retrieval_context", "input actual_output", "input expected_output"),
        joiner="|",
        path="test_run_data test_cases",
    ),
    Shape(
        "SQuAD",
        ("answers.text", "answers.answer_start", "answers is_impossible", "answers detected_answers"),
        names={"references": "answers answers_text"},
        path="paragraphs qas",
        inherited="context",
    ),
    Shape("LangChain's RetrievalQA", ("query result source_documents",), names={"answer": "result"}),
    Shape("LlamaIndex's QueryResponseDataset", by_id={"queries": "question", "responses": "references"}),
)

#: The experiments of LangSmith and Phoenix, Azure AI's evaluations, MLflow's datasets and RAGAS need no more than this.
COMMON = Shape("any other")
