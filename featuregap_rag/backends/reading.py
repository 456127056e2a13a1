"""From tasks to readings. Scoring and calibration both come through here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..engine.model import LanguageModel
from ..engine.runner import run_tasks, stream_task
from ..engine.task import Result, Task
from ..errors import describe
from ..signals.reading import read
from ..text.refusal import is_refusal

_NOT_FINITE = "the model's states or logits are not finite; try a wider dtype"
_DECLINES = "the answer declines to answer"


def read_tasks(model: LanguageModel, tasks: Sequence[Task]) -> Iterator[dict[int, Result]]:
    """Results by the task's index, a batch at a time."""
    refused = {index: task.answer for index, task in enumerate(tasks) if task.answer and is_refusal(task.answer)}
    yield {index: Result(answer, "refused", _DECLINES) for index, answer in refused.items()}
    rest = [index for index in range(len(tasks)) if index not in refused]
    for results in run_tasks(model, [tasks[index] for index in rest]):
        yield {rest[at]: _with_reading(tasks[rest[at]], result) for at, result in results.items()}


def read_stream(model: LanguageModel, task: Task) -> Iterator[str | Result]:
    for event in stream_task(model, task):
        yield _with_reading(task, event) if isinstance(event, Result) else event


def _with_reading(task: Task, result: Result) -> Result:
    if result.status == "scored" and is_refusal(result.answer):
        return replace(result, status="refused", detail=_DECLINES)
    if result.trace is None:
        return result
    try:
        reading = read(result.trace, task.sources)
    except Exception as error:
        return replace(result, status="error", detail=describe(error))
    if not all(np.isfinite(value).all() for value in reading.values()):
        return replace(result, status="error", detail=_NOT_FINITE)
    return replace(result, reading=reading)
