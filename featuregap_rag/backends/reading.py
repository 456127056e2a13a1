"""From tasks to readings. Scoring and calibration both come through here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..engine.model import LanguageModel
from ..engine.runner import run_tasks, stream_task
from ..engine.task import Result, Task
from ..text.prompt import Prompt
from .interpretation import claims_of, with_reading


def read_tasks(model: LanguageModel, tasks: Sequence[Task]) -> Iterator[dict[int, Result]]:
    """Results by the task's index, a batch at a time."""
    split = [claims_of(task, task.answer) if _is_reread(task) else None for task in tasks]
    yield {index: result for index, result in enumerate(split) if isinstance(result, Result)}
    rest = [(index, claims) for index, claims in enumerate(split) if not isinstance(claims, Result)]
    plain = [replace(tasks[index], answer=claims.plain.text) if claims else tasks[index] for index, claims in rest]
    for results in run_tasks(model, plain):
        yield {rest[at][0]: with_reading(tasks[rest[at][0]], result, rest[at][1]) for at, result in results.items()}


def read_stream(model: LanguageModel, task: Task) -> Iterator[str | Result]:
    for event in stream_task(model, task):
        yield with_reading(task, event) if isinstance(event, Result) else event


def _is_reread(task: Task) -> bool:
    prompt = task.prompt
    return isinstance(prompt, Prompt) and bool(prompt.context and prompt.question and (task.answer or "").strip())
