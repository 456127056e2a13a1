"""From tasks to readings. Scoring and calibration both come through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..engine.cache import Node
from ..engine.calls import Job
from ..engine.model import LanguageModel
from ..engine.runner import do_task, do_task_ahead, run_tasks
from ..engine.task import Result, Task
from ..text.prompt import Prompt
from .interpretation import claims_of, with_reading


def read_tasks(model: LanguageModel, tasks: Sequence[Task]) -> Iterator[dict[int, Result]]:
    """Results by the task's index, a batch at a time."""
    return run_tasks(model, tasks, read_task)


def read_task(model: LanguageModel, task: Task, show: Callable[[str], object] = id) -> Job[Result]:
    claims = claims_of(task, task.answer) if _is_reread(task) else None
    if isinstance(claims, Result):
        return claims
    result = yield from do_task(model, replace(task, answer=claims.plain.text) if claims else task, show)
    return with_reading(task, result, claims)


def read_task_ahead(model: LanguageModel, task: Task) -> Job[Node | None]:
    """`task.answer` is the beginning of an answer."""
    claims = claims_of(task, task.answer) if _is_reread(task) else None
    plain = "" if isinstance(claims, Result) else claims.plain.text if claims else task.answer
    return do_task_ahead(model, replace(task, answer=plain))


def _is_reread(task: Task) -> bool:
    prompt = task.prompt
    return isinstance(prompt, Prompt) and bool(prompt.context and prompt.question and (task.answer or "").strip())
