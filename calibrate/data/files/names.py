"""The names that a field goes by, and the shape that a file's names reveal."""

import re
from collections.abc import Collection
from fnmatch import filter as matching
from functools import cache, lru_cache

from .shapes import COMMON, RUN_MARKS, SHAPES, Shape

# Names in one string are equals. An earlier string wins.
NAMES = {
    "question": ["question questions", "user_input input query", "user_question user_query request"],
    "context": [
        "retrieval_context retrieved_contexts retrieved_context",
        "context contexts passages documents",
        "retrieved_documents retrieved_docs retrieved_passages retrieved_chunks source_documents source_nodes",
        "knowledge docs chunks passage",
    ],
    "answer": [
        "answer",
        "response actual_output model_answer generated_answer prediction",
        "generated_response model_response model_output llm_answer llm_response actual_answer predicted_answer "
        "predicted_answers generated_answers",
        "output responses predictions completion generation",
    ],
    "references": [
        "references reference",
        "reference_answer reference_answers ground_truth ground_truths expected_output expected_answer gold_answer "
        "correct_answer",
        "right_answer gt_answer true_answer golden_answer golden_answers gold_answers ground_truth_answer groundtruth "
        "expected_answers expected_response ideal_answer reference_output ground_truth_answers",
        "truth gold expected ideal",
    ],
    "correct": ["correct is_correct", "label verdict"],
    "id": ["id", "example_id question_id"],
    "group": ["group"],
    "writer": ["writer"],
    "faults": ["faults"],
    "history": ["history", "chat_history"],
    "logprobs": ["logprobs"],
    "metadata": ["metadata"],
    "sources": ["sources"],
}
# Inside an object of inputs or outputs, these too name its text.
_TEXT = ["text result content reply", "value message messages choices"]

#: The cell with what a trace's retriever found.
RETRIEVED = "retriever_span"

#: A name's field, and its rank among that field's names.
Entry = tuple[str, int]


@lru_cache(maxsize=2**15)
def spelled(name: str) -> str:
    """Lower case, with `_` between words and dots kept."""
    words = (re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", part).casefold().split() for part in name.split("."))
    return ".".join("_".join(part) for part in words if part)


@lru_cache(maxsize=2**15)
def plain(name: str) -> str:
    """`inputs.question`, `input_question` and `Input Question` are one name."""
    return re.sub(r"(input|output)s(?=_|$)", r"\1", spelled(name).replace(".", "_"))


def ranked_names(shape: Shape) -> dict[str, Entry]:
    """A field's names, best first: as they are, and inside each of the shape's objects."""
    question, context, answer, references = (NAMES[field] for field in ("question", "context", "answer", "references"))
    inside = [
        ("question", shape.inputs, question + _TEXT),
        ("context", shape.outputs, context),
        ("answer", shape.outputs, answer + _TEXT),
        ("references", shape.expected, references + answer + _TEXT),
        *((field, shape.inputs, NAMES[field]) for field in ("context", "answer", "references", "correct", "history")),
        ("context", "retriever", ["span"]),  # RETRIEVED
        ("context", f"{shape.expected} reference", [*context, "expected_retrieved_context"]),  # if none was retrieved
        ("context", "metadata", context),
    ]
    tiers = [(field, names.split()) for field, names in shape.names.items()]
    tiers += [(field, names.split()) for field, ranks in NAMES.items() for names in ranks]
    for field, objects, ranks in inside:
        tiers += [
            (field, [f"{owner}_{name}" for owner in objects.split() for name in names.split()]) for names in ranks
        ]
    tiers += [("question", shape.inputs.split()), ("answer", shape.outputs.split())]
    return {name: (field, rank) for rank, (field, names) in reversed(list(enumerate(tiers))) for name in names}


@cache
def names_of_any_tool() -> dict[str, str]:
    """Return the field of every name that some export uses, to find a header by before the tool is known."""
    return {name: field for shape in (*SHAPES, COMMON) for name, (field, _) in ranked_names(shape).items()}


def shape_of(names: Collection[str], is_run: bool = False) -> Shape:
    """`names` are spelled, and include each object's keys as `object.key`."""
    could_be_dataset = not (is_run or _tells_of_a_run(names))
    for shape in SHAPES:
        is_marked = any(all(matching(names, mark) for mark in marks.split()) for marks in shape.marks)
        if is_marked and (could_be_dataset or not shape.is_dataset):
            return shape
    return COMMON


def _tells_of_a_run(names: Collection[str]) -> bool:
    """References or labels of their own also show that the outputs are an app's."""
    ranked = ranked_names(COMMON)
    outside = [name for name in names if not plain(name).startswith("metadata_")]
    return any(matching(outside, mark) for mark in RUN_MARKS.split()) or any(
        ranked.get(plain(name), ("",))[0] in ("references", "correct")
        or plain(name.partition(".")[0]) in (*COMMON.expected.split(), "target", "targets")
        for name in outside
    )
