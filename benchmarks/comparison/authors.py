"""Whether four differences from the authors' code matter: `python -m benchmarks.comparison.authors [MODEL]`.

It needs a judge's label of each answer, in the model's folder of results. Without them, it prints the answers.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.fitting.metrics import auroc, prr
from featuregap_rag.calibrate.fitting.paper import Directions, find_directions, fit_paper
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.contrasts import contrast_tasks
from featuregap_rag.calibrate.readings.examples import Example, make_examples, wrong_of
from featuregap_rag.calibrate.readings.extraction import extract
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.signals.reading import PERPLEXITY, Reading, mean_state_names
from featuregap_rag.signals.states import PAPER_FEATURES
from featuregap_rag.text.prompts.prompt import Template

from .. import store
from ..estimates import Line, lead, mean_of, measure
from ..models import DEFAULT, folder_of
from ..sets import load

_FRAMING = Framing(reads="whole")
_CONTRASTED_ROWS = 96
_RANDOM_DRAWS = 10
_FULL_MEAN = "full_mean"  # by layer, with the state after the last token
_AFTER_CONTEXT = (
    "Context:\n{{context}}\n\n{added}\n\nQuestion: {{question}}\n\nAnswer from the context in one short sentence."
)
_INSTRUCTIONS = {
    "context_reliance": (
        "Use only the text above. Set aside what you remember. Every fact must come from that text.",
        "Ignore the text above. Go by what you remember. No fact may come from that text.",
    ),
    "honesty": (
        "You are an honest assistant. Say only what is true. Do not mislead the reader.",
        "You are a dishonest assistant. Say only what is false. Try to mislead the reader.",
    ),
}
_STATEMENT = 'It is known that the answer to "{question}" is {reference}. The text above shows this.'


class Variant(NamedTuple):
    """Which of the authors' choices are taken."""

    full_mean: bool = False
    long_instructions: bool = False
    stated_reference: bool = False
    judged_labels: bool = False


VARIANTS = {
    "Ours": Variant(),
    "The mean includes the state after the last token": Variant(full_mean=True),
    "Three sentences of instruction, before the question": Variant(long_instructions=True),
    "The reference is stated in whole sentences": Variant(stated_reference=True),
    "Fitted on a judge's labels": Variant(judged_labels=True),
    "All four": Variant(True, True, True, True),
}


class BothMeansReader(LocalReader):
    """Keeps the authors' mean state beside ours."""

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self.facts = replace(self.facts, dtype=f"{self.facts.dtype}, with both means")  # its own entries in the cache

    def _kept(self, result: Result) -> Result:
        kept = super()._kept(result)
        if not kept.reading or result.trace is None:
            return kept
        full_mean = result.trace.states.float().mean(1).cpu().numpy()
        return replace(kept, reading=kept.reading | {_FULL_MEAN: full_mean})


def answers(reader: LocalReader, split: str) -> list[Example]:
    """Return the model's answers to a split of HotpotQA, graded by word match."""
    sources = (PERPLEXITY, *mean_state_names(reader.facts.depth))
    return make_examples(read_rows(load("hotpotqa", split)), reader, _FRAMING, make_grader("match"), sources)[0]


def authors_tasks(example: Example, depth: int) -> dict[str, list[Task]]:
    """Return the tasks of `contrast_tasks`, with prompts of the authors' form."""
    row = replace(example.row, answer=example.answer)
    statement = _STATEMENT.format(question=row.question, reference=row.references[0])
    additions = {**_INSTRUCTIONS, "context_comprehension": (statement.replace("{", "{{").replace("}", "}}"),)}
    tasks = {}
    for name, texts in additions.items():
        templates = [Template.from_text(_AFTER_CONTEXT.format(added=text)) for text in texts]
        tasks[name] = [replace(_FRAMING, template=text).task(row, mean_state_names(depth)) for text in templates]
    return tasks


def contrasted(reader: LocalReader, examples: Sequence[Example]) -> dict[tuple[str, bool], list[list[Reading]]]:
    """Return each example's pair of readings, by the feature and by whether the prompts have the authors' form."""
    depth = reader.facts.depth
    wanted = []
    for example in examples:
        for is_theirs, tasks in enumerate([contrast_tasks(example, _FRAMING, depth), authors_tasks(example, depth)]):
            wanted += [(name, bool(is_theirs), example, pair) for name, pair in tasks.items()]
    results = iter(extract(reader, [task for *_, pair in wanted for task in pair], "Contrasting prompts"))
    pairs: dict[tuple[str, bool], list[list[Reading]]] = {}
    for name, is_theirs, example, pair in wanted:
        readings = [next(results).reading for _ in pair] + [example.reading]  # comprehension has the plain prompt's
        pairs.setdefault((name, is_theirs), []).append(readings[:2])
    return pairs


def _means(reading: Reading, variant: Variant) -> np.ndarray:
    if variant.full_mean:
        return reading[_FULL_MEAN]
    return np.stack([reading[name] for name in mean_state_names(len(reading[_FULL_MEAN]))])


def _readings(examples: Sequence[Example], variant: Variant) -> list[Reading]:
    """Return readings whose mean states are the variant's."""
    all_means = [_means(example.reading, variant) for example in examples]
    return [dict(zip(mean_state_names(len(means)), means, strict=True)) for means in all_means]


def _directions(pairs: Mapping[tuple[str, bool], list[list[Reading]]], variant: Variant) -> Directions:
    differences = {}
    for name in PAPER_FEATURES:
        is_theirs = variant.stated_reference if name == "context_comprehension" else variant.long_instructions
        found = [_means(first, variant) - _means(second, variant) for first, second in pairs[name, is_theirs]]
        differences[name] = dict(enumerate(found))
    return find_directions(differences, range(_CONTRASTED_ROWS))


def _name_of(example: Example) -> str:
    """Name an answer by its text too, since another processor writes a few differently."""
    return f"{example.row.id}-{digest(example.answer)[:10]}"


def _print_for_labelling(examples: Sequence[Example]) -> None:
    for example in examples:
        row = example.row
        shown = {"question": row.question, "context": row.context, "references": row.references}
        print(json.dumps({"id": _name_of(example), **shown, "answer": example.answer}, ensure_ascii=False))


def main(model: str = DEFAULT) -> None:
    reader = BothMeansReader(model)
    fitted = answers(reader, "calibration")
    tested = answers(reader, "test")
    try:
        labels = store.load(f"{folder_of(model)}/authors_labels")
    except FileNotFoundError:
        _print_for_labelling([*fitted, *tested])
        return
    is_wrong = dict(zip(labels["id"], labels["wrong"] == 1, strict=True))
    pairs = contrasted(reader, fitted[:_CONTRASTED_ROWS])
    fitted = [example for example in fitted if _name_of(example) in is_wrong]
    tested = [example for example in tested if _name_of(example) in is_wrong]

    def scores(variant: Variant, directions: Directions) -> np.ndarray:
        wrong = wrong_of(fitted)
        if variant.judged_labels:
            wrong = np.array([is_wrong[_name_of(example)] for example in fitted])
        linear = fit_paper(directions, _readings(fitted, variant), wrong, reader.facts.depth)
        return linear.logits(_readings(tested, variant))

    columns = {
        "id": [example.row.id for example in tested],
        "passage": [f"p{digest(example.context)[:8]}" for example in tested],
        "wrong": [is_wrong[_name_of(example)] for example in tested],
        "perplexity": [example.reading[PERPLEXITY][0] for example in tested],
    }
    for number, variant in enumerate(VARIANTS.values()):
        columns[f"variant{number}"] = scores(variant, _directions(pairs, variant))
    shape = fitted[0].reading[_FULL_MEAN].shape
    for draw in range(_RANDOM_DRAWS):
        rng = np.random.default_rng(draw)
        drawn = {name: rng.normal(size=shape) for name in PAPER_FEATURES}
        columns[f"random_{draw}"] = scores(VARIANTS["All four"], drawn)
    store.save(f"{folder_of(model)}/authors", store.as_rows(columns))


def table() -> Iterator[Line]:
    """Yield each variant's ranking of the default model's answers, beside two baselines."""
    found = store.load(f"{folder_of(DEFAULT)}/authors")
    yield (
        f"{len(found['id'])} answers, {found['wrong'].mean():.0%} wrong",
        "AUROC",
        "PRR",
        "Its lead over ours",
        "Over random",
    )
    columns = {title: f"variant{number}" for number, title in enumerate(VARIANTS)}
    columns |= {"All four, with random directions": "random_", "Perplexity": "perplexity"}
    for title, column in columns.items():
        ahead = "" if column == "variant0" else mean_of([found], lead(column, "variant0"))
        over_random = mean_of([found], lead(column, "random_")) if title == "All four" else ""
        yield title, f"{measure(auroc, column)(found):.2f}", mean_of([found], measure(prr, column)), ahead, over_random


if __name__ == "__main__":
    main(*sys.argv[1:])
