"""A judge's labels of a model's own answers, which the model's folder of results keeps."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace

from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.probe.fingerprint import digest

from .. import store
from ..models import folder_of
from .splits import Split

_LEAST_LABELLED = 0.9  # of the answers; another processor writes a few differently


def judged(model: str, split: Split) -> Split:
    """Return the answers that have a judge's label, with that label. If too few do, print the rest and exit."""
    is_wrong = _labels(model)
    examples = [*split.labelled, *split.test]
    unlabelled = [example for example in examples if _name_of(example) not in is_wrong]
    if len(unlabelled) > (1 - _LEAST_LABELLED) * len(examples):
        _print_for_labelling(unlabelled)
        sys.exit(f"add these answers' labels to results/{folder_of(model)}/judged.csv, as id and wrong")

    def relabelled(part: Sequence[Example]) -> list[Example]:
        known = [example for example in part if _name_of(example) in is_wrong]
        return [replace(example, wrong=is_wrong[_name_of(example)]) for example in known]

    return Split(relabelled(split.labelled), relabelled(split.test))


def _labels(model: str) -> dict[str, bool]:
    try:
        labels = store.load(f"{folder_of(model)}/judged")
    except FileNotFoundError:
        return {}
    return {name: bool(wrong) for name, wrong in zip(labels["id"], labels["wrong"], strict=True)}


def _name_of(example: Example) -> str:
    return f"{example.row.id}-{digest(example.answer)[:10]}"


def _print_for_labelling(examples: Sequence[Example]) -> None:
    for example in examples:
        row = example.row
        shown = {"question": row.question, "context": row.context, "references": row.references}
        print(json.dumps({"id": _name_of(example), **shown, "answer": example.answer}, ensure_ascii=False))
