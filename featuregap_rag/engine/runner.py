"""Turns tasks into traces: refuses what cannot be read, batches the rest, and keeps one row's fault to itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import describe
from ..prompt import Message, Prompt
from ..refusal import is_refusal
from ..sampling import Sampling
from ..score import Status
from ..trace import Needs, Trace
from .batch import plan_batches
from .encoding import Encoded
from .model import LanguageModel
from .passes import Written, generate, reread

# Tokenising megabytes takes seconds, so text far past the window is refused by its length alone.
MAX_CHARS = 2_000_000
_MAX_CHARS_PER_TOKEN = 32


@dataclass(frozen=True)
class Task:
    """Read `answer` under `prompt`, or write one. Bare messages in place of a prompt are answered but not read."""

    prompt: Prompt | list[Message]
    needs: Needs
    answer: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    tools: Sequence[Message] = ()


@dataclass(frozen=True)
class Result:
    text: str
    status: Status
    detail: str | None = None
    trace: Trace | None = None
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0


def run_tasks(model: LanguageModel, tasks: Sequence[Task]) -> Iterator[dict[int, Result]]:
    """Results by the task's index, a batch at a time."""
    prepared = [_prepare(model, task) for task in tasks]
    yield {index: result for index, result in enumerate(prepared) if isinstance(result, Result)}
    alike: dict[tuple, list[tuple[int, Encoded, int]]] = defaultdict(list)
    for index, (task, ready) in enumerate(zip(tasks, prepared, strict=True)):
        if not isinstance(ready, Result):
            alike[task.needs, task.answer is None and task.sampling].append((index, *ready))
    for rows in alike.values():
        for batch in plan_batches(model, [row[1] for row in rows], [row[2] for row in rows]):
            yield _run_batch(model, [(rows[at][0], tasks[rows[at][0]], rows[at][1]) for at in batch])


def stream_task(model: LanguageModel, task: Task) -> Iterator[str | Result]:
    ready = _prepare(model, task)
    if isinstance(ready, Result):
        yield ready
        return
    shown = ""
    try:
        for _, event in generate(model, [ready[0]], task.sampling, task.needs):
            if isinstance(event, Written):
                yield _written(ready[0], event)
            else:
                shown += event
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
    if task.answer is not None and (unreadable := _unreadable(answer)):
        return Result(answer, *unreadable)
    try:
        encoder = model.encoder
        encoded = encoder.prompt(prompt) if isinstance(prompt, Prompt) else encoder.messages(prompt, task.tools)
        answer_length = len(encoder.answer(encoded, answer)[0]) if answer else 0
    except Exception as error:
        return Result(answer, "error", f"cannot tokenise the text: {describe(error)}")
    if (length := len(encoded.ids) + max(answer_length, 1)) > model.window:
        detail = f"{length:,} tokens are past the model's window of {model.window:,}"
        return Result(answer, "too_long", detail, input_tokens=length)
    return encoded, answer_length


def _unreadable(answer: str) -> tuple[Status, str] | None:
    if not answer.strip():
        return "empty_answer", "the answer is empty"
    return ("refused", "the answer declines to answer") if is_refusal(answer) else None


def _written(encoded: Encoded, written: Written) -> Result:
    status, detail = _unreadable(written.text) or ("scored", None)
    return Result(written.text, status, detail, written.trace, written.truncated, len(encoded.ids), written.tokens)


def _run_batch(model: LanguageModel, rows: list[tuple[int, Task, Encoded]]) -> dict[int, Result]:
    indices, tasks, prompts = zip(*rows, strict=True)
    try:
        if tasks[0].answer is None:
            events = generate(model, prompts, tasks[0].sampling, tasks[0].needs)
            return {indices[at]: _written(prompts[at], event) for at, event in events if isinstance(event, Written)}
        traces = reread(model, prompts, [task.answer for task in tasks], tasks[0].needs)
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
