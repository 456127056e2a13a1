"""Step 2 of the paper's method: force each answer through pairs of prompts that differ in one respect."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.engine.task import Task
from featuregap_rag.signals.reading import Reading, mean_state_names
from featuregap_rag.signals.states import PAPER_FEATURES
from featuregap_rag.text.prompts.prompt import Template, Turn

from .examples import Example
from .extraction import extract
from .framing import Framing
from .reader import Reader

MAX_ROWS = 256  # one direction needs no more, and each row costs five passes

# Each goes right after the context, as in the authors' code, so all five passes share the context's keys and values.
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
_STATEMENT = 'It is known that the answer to "{question}" is {answer}. The text above shows this.'


#: The readings of a pair of prompts, by the feature and the example's index.
Pairs = dict[tuple[str, int], tuple[Reading, Reading]]


def contrast_differences(
    examples: Sequence[Example], reader: Reader, framing: Framing
) -> dict[str, dict[int, np.ndarray]]:
    """Return, for each feature and each example's index, the difference of the pair's mean states by layer."""
    if not reader.facts.depth:  # log-probabilities come without states
        return {}
    return differences_of(contrast_readings(examples, reader, framing), reader.facts.depth)


def contrast_readings(examples: Sequence[Example], reader: Reader, framing: Framing) -> Pairs:
    """Force each answer through each feature's pair of prompts."""
    tasks_by_example = [contrast_tasks(example, framing, reader.facts.depth) for example in examples[:MAX_ROWS]]
    tasks = []
    for tasks_by_feature in tasks_by_example:
        for pair in tasks_by_feature.values():
            tasks.extend(pair)
    results = iter(extract(reader, tasks, "Contrasting prompts"))

    pairs: Pairs = {}
    for index, tasks_by_feature in enumerate(tasks_by_example):
        for name, pair in tasks_by_feature.items():
            positive = next(results).reading
            negative = next(results).reading if len(pair) == 2 else examples[index].reading
            if positive and negative:  # the added words can push a prompt past the window
                pairs[name, index] = positive, negative
    return pairs


def differences_of(pairs: Pairs, depth: int) -> dict[str, dict[int, np.ndarray]]:
    """Return the difference of each pair's mean states."""
    differences: dict[str, dict[int, np.ndarray]] = {name: {} for name in PAPER_FEATURES}
    for (name, index), (positive, negative) in pairs.items():
        differences[name][index] = _mean_states(positive, depth) - _mean_states(negative, depth)
    return differences


def contrast_tasks(example: Example, framing: Framing, depth: int) -> dict[str, list[Task]]:
    """Return each feature's pair of tasks. Comprehension has one, since the other of its pair is the plain prompt."""
    templates = {}
    for name, instructions in _INSTRUCTIONS.items():
        templates[name] = [_with_text_after_context(framing.template, instruction) for instruction in instructions]
    right_answer = _right_answer(example)
    if right_answer:
        statement = _STATEMENT.format(question=example.row.question, answer=right_answer)
        templates["context_comprehension"] = [_with_text_after_context(framing.template, statement)]

    row = replace(example.row, answer=example.answer)
    sources = mean_state_names(depth)
    tasks = {}
    for name, pair in templates.items():
        tasks[name] = [replace(framing, template=template, checker=None).task(row, sources) for template in pair]
    return tasks


def _right_answer(example: Example) -> str | None:
    """Return the row's first reference, or else its answer if that is right."""
    if example.row.references:
        return example.row.references[0]
    return None if example.wrong else example.answer


def _mean_states(reading: Reading, depth: int) -> np.ndarray:
    return np.stack([reading[name] for name in mean_state_names(depth)])


def _with_text_after_context(template: Template, text: str) -> Template:
    """Return the template with a paragraph of plain text after the context."""
    escaped = text.replace("{", "{{").replace("}", "}}")
    context = "{context}\n\n" + escaped
    turns = []
    for turn in template.messages:
        turns.append(Turn(role=turn.role, content=turn.rewritten(context, "{question}", escape=True)))
    return Template(messages=tuple(turns))
