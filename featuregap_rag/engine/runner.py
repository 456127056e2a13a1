"""Turns tasks into results. It refuses what cannot be read, and keeps one task's fault from the others."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ..errors import describe
from ..signals.reading import needs_of
from ..signals.trace import Needs
from ..text.answers.claims import SplitAnswer
from ..text.prompts.prompt import Prompt
from .checker_passes import check, check_ahead
from .checking.inputs import CheckerInput
from .encoding import Encoded, Encoder, Unplaced
from .model import LanguageModel
from .passes import depth_of, read_ahead, reread, write
from .scheduling.cache import Node
from .scheduling.calls import Job
from .scheduling.scheduler import Scheduler
from .task import EMPTY, NO_CONTEXT, NOT_FINITE, Result, Task

# Tokenising megabytes takes seconds, so text far past the window is refused by its length alone.
MAX_CHARS = 2_000_000
_MAX_CHARS_PER_TOKEN = 32

# A group is full at this many tasks, or characters of distinct prompts. Only writing gains from many contexts at once.
_GROUP_TASKS = 32
_GROUP_READING_CHARS = 8_000
_GROUP_WRITING_CHARS = 48_000


def do_task(model: LanguageModel, task: Task, show: Callable[[str], object] = id) -> Job[Result]:
    """Write or reread the task's answer, and return it with its trace. `show` gets each piece that is written."""
    prompt = _prepare(model, task)
    needs = _needs(model, task)
    if isinstance(prompt, Result):
        return prompt
    pieces = []

    def keep_and_show(piece: str) -> None:
        pieces.append(piece)
        show(piece)

    try:
        if task.answer is None:
            return (yield from write(model, prompt, task.sampling, needs, keep_and_show))
        trace = yield from reread(model, prompt, task.answer, needs)
    except Exception as error:
        return Result(task.answer or "".join(pieces), "error", describe(error))
    return Result(task.answer, "scored", trace=trace, input_tokens=len(prompt.ids))


def do_task_ahead(model: LanguageModel, task: Task) -> Job[Node | None]:
    """Cache the prompt and the beginning of an answer. Return the node at which they end; None if they cannot be."""
    answer = (task.answer or "").strip()
    prompt = _prepare(model, replace(task, answer=answer or "."))  # an answer that has not begun is not refused
    if isinstance(prompt, Result):
        return None
    return (yield from read_ahead(model, prompt, answer, _needs(model, task)))


def check_task(model: LanguageModel, task: Task, answer: str, split: SplitAnswer) -> Job[Result]:
    """Run the task's checker over the answer's claims. The result's reading holds its findings."""
    assert task.checker is not None
    given = _checker_input(model, task, answer, split)
    if isinstance(given, Result):
        return given
    try:
        reading = yield from check(model, task.checker, given, _shared_depth(model, task), task.keeps_features)
    except Exception as error:
        return Result(answer, "error", describe(error))
    if not all(np.isfinite(value).all() for value in reading.values()):
        return Result(answer, "error", NOT_FINITE)
    return Result(answer, "scored", reading=reading, input_tokens=len(given.context_ids) + len(given.question_ids))


def check_task_ahead(model: LanguageModel, task: Task, split: SplitAnswer) -> Job[Node | None]:
    """Cache the checker's work on the beginning of an answer. Return the node at which it ends, or None."""
    assert task.checker is not None
    given = _checker_input(model, task, task.answer or "", split)
    if isinstance(given, Result):
        return None
    return (yield from check_ahead(model, task.checker, given, _shared_depth(model, task)))


def run_tasks(
    model: LanguageModel, tasks: Sequence[Task], work: Callable[[LanguageModel, Task], Job[Result]] = do_task
) -> Iterator[dict[int, Result]]:
    """Do the tasks on this thread, and yield their results by the task's index, a group at a time.

    Groups share nothing, so a run that leaves out those already done gives the rest to the last digit.
    """

    def job(index: int, results: dict[int, Result]) -> Job[None]:
        results[index] = yield from work(model, tasks[index])

    for group in _groups(tasks):
        results: dict[int, Result] = {}
        scheduler = Scheduler(model, cache_bytes=0)
        call = scheduler.submit(job(index, results) for index in group)
        while not call.done():
            scheduler.step()
        call.result()
        yield results


def _groups(tasks: Sequence[Task]) -> Iterator[list[int]]:
    """Yield the tasks' indices in groups. Those that begin alike are adjacent, and a context is never split."""
    texts = [_message_texts(task) for task in tasks]

    def sort_key(index: int) -> tuple[bool, list[str], str]:
        answer = tasks[index].answer
        return answer is not None, texts[index], answer or ""

    def context_of(index: int) -> str | int:
        return getattr(tasks[index].prompt, "context", index)  # bare messages share theirs with no other task

    order = sorted(range(len(tasks)), key=sort_key)
    group: list[int] = []
    chars = 0
    for _, on_one_context in groupby(order, context_of):
        group += on_one_context
        last = group[-1]
        chars += sum(map(len, texts[last]))
        most_chars = _GROUP_WRITING_CHARS if tasks[last].answer is None else _GROUP_READING_CHARS
        if len(group) >= _GROUP_TASKS or chars >= most_chars:
            yield group
            group = []
            chars = 0
    if group:
        yield group


def _message_texts(task: Task) -> list[str]:
    messages = task.prompt.messages if isinstance(task.prompt, Prompt) else task.prompt
    return [message["content"] for message in messages]


def _prepare(model: LanguageModel, task: Task) -> Encoded | Result:
    """Return the prompt's tokens; or the result, if the task is refused without a pass."""
    answer = task.answer or ""
    if isinstance(task.prompt, Prompt):
        if not task.prompt.context:
            return Result(answer, "no_context", NO_CONTEXT)
        if not task.prompt.question:
            return Result(answer, "error", "the question is empty")
    refusal = _too_many_characters(model, task, answer)
    if refusal:
        return refusal
    if task.answer is not None and not answer.strip():
        return Result(answer, "empty_answer", EMPTY)
    try:
        encoded = _encode(model.encoder, task)
        answer_ids = model.encoder.answer(encoded, answer)[0] if answer else []
    except Exception as error:
        return Result(answer, "error", f"cannot tokenise the text: {describe(error)}")
    length = len(encoded.ids) + max(len(answer_ids), 1)
    return _too_many_tokens(model, answer, length) or encoded


def _checker_input(model: LanguageModel, task: Task, answer: str, split: SplitAnswer) -> CheckerInput | Result:
    """Return the tokens that the checker reads; or the result, if they cannot be read."""
    refusal = _too_many_characters(model, task, answer)
    if refusal:
        return refusal
    try:
        given = CheckerInput.of(model.encoder, _encode(model.encoder, task), split.claims)
    except Exception as error:
        return Result(answer, "error", f"cannot tokenise the text: {describe(error)}")
    return _too_many_tokens(model, answer, given.length) or given


def _too_many_characters(model: LanguageModel, task: Task, answer: str) -> Result | None:
    size = len(answer) + sum(map(len, _message_texts(task)))
    if size <= min(MAX_CHARS, model.window * _MAX_CHARS_PER_TOKEN):
        return None
    return Result(answer, "too_long", f"{size:,} characters are far past the model's {model.window:,} tokens")


def _too_many_tokens(model: LanguageModel, answer: str, length: int) -> Result | None:
    if length <= model.window:
        return None
    detail = f"{length:,} tokens are past the model's window of {model.window:,}"
    return Result(answer, "too_long", detail, input_tokens=length)


def _shared_depth(model: LanguageModel, task: Task) -> int:
    """Return the depth at which the task's other pass caches the context; 0 if the checker's is the only one."""
    if task.answer is None:
        return len(model.layers)
    return depth_of(model, _needs(model, task)) if task.sources else 0


def _encode(encoder: Encoder, task: Task) -> Encoded:
    """Return the prompt's tokens. A prompt whose question or context the template loses can still be answered."""
    if not isinstance(task.prompt, Prompt):
        return encoder.messages(task.prompt, task.tools)
    try:
        return encoder.prompt(task.prompt, task.tools, answered=task.answer is not None)
    except Unplaced as error:
        if task.answer is not None:
            raise
        return replace(encoder.messages(task.prompt.messages, task.tools), unplaced=str(error))


def _needs(model: LanguageModel, task: Task) -> Needs:
    if isinstance(task.prompt, Prompt):
        return needs_of(task.sources, len(model.layers))
    return Needs()
