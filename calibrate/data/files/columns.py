"""Which column is which, in our own files and in those of RAGAS, DeepEval, LangSmith and LlamaIndex."""

import re
from collections.abc import Mapping
from typing import Any

from featuregap_rag.errors import FeatureGapError

from .records import BadRow, Record

# Names in one string are equals. An earlier string wins: what was retrieved comes before what should have been.
_NAMES = {
    "question": ["question questions", "user_input input query input_question input_query input_input input_text"],
    "context": [
        "retrieval_context retrieved_contexts retrieved_context",
        "context contexts passages documents input_context input_contexts input_documents "
        "output_context output_contexts",
        "reference_contexts",
    ],
    "answer": ["answer", "response actual_output model_answer generated_answer prediction"],
    "references": [
        "references reference",
        "reference_answer reference_answers ground_truth ground_truths expected_output expected_answer gold_answer "
        "correct_answer reference_output_answer reference_output_text reference_output_output",
    ],
    "correct": ["correct is_correct", "label verdict"],
    "id": ["id", "example_id question_id"],
    "group": ["group"],
    "writer": ["writer"],
}
# LangSmith's outputs are the references in a dataset, and the answers in an experiment, which has reference outputs.
_OUTPUTS = ("output_answer", "output_text", "output_output")
_RANKED = {
    name: (field, rank) for field, ranks in _NAMES.items() for rank, names in enumerate(ranks) for name in names.split()
}


def plain(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).casefold().split()
    return re.sub(r"(input|output)s_", r"\1_", "_".join(words))


class Columns:
    """`chosen` maps a field to the user's own name for it."""

    def __init__(self, chosen: Mapping[str, str] | None = None) -> None:
        self.chosen = dict(chosen or {})
        if unknown := set(self.chosen) - set(_NAMES):
            raise FeatureGapError(f"{min(unknown)!r} is no field; the fields are {', '.join(_NAMES)}")
        self._ranked = {name: entry for name, entry in _RANKED.items() if entry[0] not in self.chosen}
        self._ranked |= {plain(name): (field, 0) for field, name in self.chosen.items()}

    def field_of(self, name: str) -> str | None:
        return self._entry(plain(name), is_experiment=False)[0]

    def pick(self, record: Record) -> dict[str, tuple[str, Any]]:
        """For each field that has a column: that column's name and its value, None if it is missing."""
        names = [plain(name) for name, _ in record.cells]
        is_experiment = any(name.startswith("reference_output") for name in names)
        found: dict[str, list[tuple[bool, int, str, Any]]] = {}
        for key, (name, value) in zip(names, record.cells, strict=True):
            field, rank = self._entry(key, is_experiment)
            if field:
                is_missing = value is None or value != value or (record.is_text and not value.strip())
                found.setdefault(field, []).append((is_missing, rank, name.strip(), None if is_missing else value))
        picked = {}
        for field, options in found.items():
            best, *others = sorted(options, key=lambda option: option[:2])
            if rival := next((other for other in others if other[:2] == best[:2] and other[3] != best[3]), None):
                raise BadRow(
                    f"{best[2]!r} and {rival[2]!r} could each be the {field}; choose with --column {field}=NAME"
                )
            picked[field] = best[2:]
        return picked

    def _entry(self, name: str, is_experiment: bool) -> tuple[str | None, int]:
        output = "answer" if is_experiment else "references"
        if name in _OUTPUTS and name not in self._ranked and output not in self.chosen:
            return output, 2
        return self._ranked.get(name, (None, 0))
