"""Turns tasks into traces: refuses what cannot be read, batches the rest, and keeps one row's fault to itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import describe
from ..signals.reading import needs_of
from ..signals.trace import Needs
from ..text.prompt import Prompt
from .batch import plan_batches
from .branches import reread_branches
from .encoding import Encoded, Encoder, Unplaced
from .model import LanguageModel
from .passes import generate, reread
from .task import EMPTY, Result, Task
from .writing import most_tokens

# Tokenising megabytes takes seconds, so text far past the window is refused by its length alone.
MAX_CHARS = 2_000_000
_MAX_CHARS_PER_TOKEN = 32


def run_tasks(model: LanguageModel, tasks: Sequence[Task]) -> Iterator[dict[int, Result]]:
    """Results by the task's index, a batch at a time."""
    prepared = [_prepare(model, task) for task in tasks]
    yield {index: result for index, result in enumerate(prepared) if isinstance(result, Result)}
    alike: dict[tuple, list[tuple[int, Encoded, int]]] = defaultdict(list)
    for index, (task, ready) in enumerate(zip(tasks, prepared, strict=True)):
        if not isinstance(ready, Result):
            alike[_needs(model, task), task.answer is None and task.sampling].append((index, *ready))
    for rows in alike.values():
        to_write = most_tokens(tasks[rows[0][0]].sampling)
        for batch in plan_batches(model, [row[1] for row in rows], [row[2] for row in rows], to_write):
            yield _run_batch(model, [(rows[at][0], tasks[rows[at][0]], rows[at][1]) for at in batch])


def stream_task(model: LanguageModel, task: Task) -> Iterator[str | Result]:
    ready = _prepare(model, task)
    if isinstance(ready, Result):
        yield ready
        return
    shown = ""
    try:
        for _, event in generate(model, [ready[0]], task.sampling, _needs(model, task)):
            shown += event if isinstance(event, str) else ""
            yield event
    except Exception as error:
        yield Result(shown, "error", describe(error))


def _prepare(model: LanguageModel, task: Task) -> tuple[Encoded, int] | Result:
    """The prompt's tokens and the given answer's length; or the result, where no pass is needed."""
    prompt, answer = task.prompt, task.answer or ""
    messages = prompt.messages if isinstance(prompt, Prompt) else prompt
    if isinstance(prompt, Prompt) and not prompt.context:
        return Result(answer, "no_context", "the context is empty")
    if isinstance(prompt, Prompt) and not prompt.question:
        return Result(answer, "error", "the question is empty")
    size = len(answer) + sum(len(message["content"]) for message in messages)
    if size > min(MAX_CHARS, model.window * _MAX_CHARS_PER_TOKEN):
        return Result(answer, "too_long", f"{size:,} characters are far past the model's {model.window:,} tokens")
    if task.answer is not None and not answer.strip():
        return Result(answer, "empty_answer", EMPTY)
    try:
        encoded = _encode(model.encoder, task)
        answer_length = len(model.encoder.answer(encoded, answer)[0]) if answer else 0
    except Exception as error:
        return Result(answer, "error", f"cannot tokenise the text: {describe(error)}")
    if (length := len(encoded.ids) + max(answer_length, 1)) > model.window:
        detail = f"{length:,} tokens are past the model's window of {model.window:,}"
        return Result(answer, "too_long", detail, input_tokens=length)
    return encoded, answer_length


def _encode(encoder: Encoder, task: Task) -> Encoded:
    if not isinstance(task.prompt, Prompt):
        return encoder.messages(task.prompt, task.tools)
    try:
        return encoder.prompt(task.prompt, task.tools, answered=task.answer is not None)
    except Unplaced as error:
        if task.answer is not None:
            raise
        return replace(encoder.messages(task.prompt.messages, task.tools), unplaced=str(error))


def _needs(model: LanguageModel, task: Task) -> Needs:
    return needs_of(task.sources, len(model.layers)) if isinstance(task.prompt, Prompt) else Needs()


def _run_batch(model: LanguageModel, rows: list[tuple[int, Task, Encoded]]) -> dict[int, Result]:
    indices, tasks, prompts = zip(*rows, strict=True)
    needs = _needs(model, tasks[0])
    try:
        if tasks[0].answer is None:
            events = generate(model, prompts, tasks[0].sampling, needs)
            return {indices[at]: event for at, event in events if isinstance(event, Result)}
        read = reread_branches if model.can_branch and len(rows) > 1 else reread
        traces = read(model, prompts, [task.answer for task in tasks], needs)
        return {
            index: Result(trace.answer, "scored", trace=trace, input_tokens=len(prompt.ids))
            for index, prompt, trace in zip(indices, prompts, traces, strict=True)
        }
    except Exception as error:
        if len(rows) == 1:
            return {indices[0]: Result(tasks[0].answer or "", "error", describe(error))}
    # Out here the exception is gone, and with it the tensors that its frames held.
    half = len(rows) // 2
    return _run_batch(model, rows[:half]) | _run_batch(model, rows[half:])
