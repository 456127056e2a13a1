"""From tasks to readings. Scoring and calibration both come through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..engine.model import LanguageModel
from ..engine.runner import check_task, check_task_ahead, do_task, do_task_ahead, run_tasks
from ..engine.scheduling.cache import Node
from ..engine.scheduling.calls import Job
from ..engine.task import CLAIMS_NOTHING, NO_CONTEXT, Result, Task
from ..text.answers.claims import SplitAnswer
from ..text.prompts.prompt import Prompt
from .interpretation import claims_of, has_certain_fault, with_findings, with_reading


def read_tasks(model: LanguageModel, tasks: Sequence[Task]) -> Iterator[dict[int, Result]]:
    """Yield the results by their task's index, a batch at a time."""
    return run_tasks(model, tasks, read_task)


def read_task(model: LanguageModel, task: Task, show: Callable[[str], object] = id) -> Job[Result]:
    """Write or reread the task's answer, and return it with its reading. `show` gets each piece that is written."""
    if task.answer is None:
        return (yield from _write(model, task, show))
    if not _can_be_split(task):
        return (yield from do_task(model, task))  # which names what is missing
    split = claims_of(task, task.answer)
    if isinstance(split, Result):
        return split
    result = Result(task.answer, "scored")
    if task.sources or not task.checker:
        reread = yield from do_task(model, replace(task, answer=_text_to_reread(task, split)))
        if not (task.checker and reread.status == "no_context"):
            result = with_reading(task, replace(reread, answer=task.answer), split)
    return with_findings(task, (yield from _checked(model, task, result, split)))


def read_task_ahead(model: LanguageModel, task: Task) -> Job[list[Node | None]]:
    """Read `task.answer`, the beginning of an answer, into the cache. Return the node at which each pass ends."""
    found = claims_of(task, task.answer or "") if _can_be_split(task) else SplitAnswer()
    split = SplitAnswer() if isinstance(found, Result) else found
    ends = []
    if task.checker:
        ends.append((yield from check_task_ahead(model, task, split or SplitAnswer())))
    if task.sources:
        ends.append((yield from do_task_ahead(model, replace(task, answer=_text_to_reread(task, split)))))
    return ends


def _write(model: LanguageModel, task: Task, show: Callable[[str], object]) -> Job[Result]:
    result = yield from do_task(model, task, show)
    if result.status != "scored":
        return result
    split = claims_of(task, result.answer)
    if isinstance(split, Result):
        return replace(result, status=split.status, detail=split.detail)
    if result.trace is None:  # no question and passages were found in the prompt
        return result
    result = yield from _checked(model, task, with_reading(task, result, split), split)
    return with_findings(task, result)


def _checked(model: LanguageModel, task: Task, result: Result, split: SplitAnswer | None) -> Job[Result]:
    """Add the checker's findings to the result, if the task has a checker."""
    if not (task.checker and split and result.status == "scored"):
        return result
    assert isinstance(task.prompt, Prompt)
    checked = yield from check_task(model, task, result.answer, split)
    if checked.status != "scored":
        return replace(result, status=checked.status, detail=checked.detail, reading={})
    if task.checker.claims_nothing(checked.reading) and not has_certain_fault(task, result.answer):
        return replace(result, status="refused", detail=CLAIMS_NOTHING, reading={})
    if not task.prompt.context:
        return replace(result, status="no_context", detail=NO_CONTEXT, reading={})
    input_tokens = result.input_tokens or checked.input_tokens
    return replace(result, reading=result.reading | checked.reading, input_tokens=input_tokens)


def _text_to_reread(task: Task, split: SplitAnswer | None) -> str | None:
    return task.answer if split is None else split.plain.text


def _can_be_split(task: Task) -> bool:
    return isinstance(task.prompt, Prompt) and bool(task.prompt.question and (task.answer or "").strip())
