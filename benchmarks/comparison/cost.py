"""The time that each method adds to one answer, written alone, with its tokens' probabilities."""

import statistics
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unittest.mock import patch

from transformers import AttentionInterface

from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.engine import twin
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.pass_state import CURRENT_PASS
from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.linear import ClaimJudge, Linear
from featuregap_rag.signals.reading import mean_state_name
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Prompt

from ..cost.timing import seconds
from .generation import in_order
from .reader import last_states, lookback
from .unsupervised import Baselines


@dataclass(frozen=True)
class Work:
    """What a method records while the model writes, and what it then computes."""

    sources: tuple[str, ...]
    finish: Callable[[Result], Any]
    claims: ClaimJudge | None = None

    def task(self, prompt: Prompt) -> Task:
        checker = self.claims if isinstance(self.claims, Checker) else None
        return Task(prompt, self.sources, reads="claims" if self.claims else "whole", checker=checker)


def same_pass_work(model: LanguageModel, probes: Mapping[str, Linear]) -> dict[str, Work]:
    depth = len(model.layers)

    def work_of(linear: Linear) -> Work:
        return Work(tuple(linear.sources), lambda result: linear.logits([result.reading]), linear.claims)

    return {name: work_of(linear) for name, linear in probes.items()} | {
        "saplma": Work((mean_state_name(depth // 2),), lambda result: last_states(result.trace)),
        "lookback": Work(("attention",), lookback),
    }


def _is_checking() -> bool:
    """Tell whether the pass that is running is the checker's."""
    return any(run.steps[index].needs.checker for run in CURRENT_PASS.get().runs for index in run.recorded)


def beside_the_layers(model: LanguageModel, task: Task, finish: Callable[[Result], Any]) -> float:
    """Return the task's seconds on a clock that stops inside the decoder's layers.

    They do the same work for every method, and their noise is larger than what a method adds. The clock runs for our
    tap on their attention, though not for the kernel, and all through the checker's pass.
    """
    switches: list[float] = []

    def switch(*_: Any) -> None:
        if not _is_checking():
            switches.append(time.perf_counter())

    def switched(work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            switch()
            output = work(*args, **kwargs)
            switch()
            return output

        return call

    tap = AttentionInterface()[twin.NAME]
    kernel = twin.attend
    with ExitStack() as stack, patch.object(twin, "attend", switched(kernel)):
        AttentionInterface.register(twin.NAME, switched(tap))
        stack.callback(AttentionInterface.register, twin.NAME, tap)
        for layer in model.layers:
            stack.enter_context(layer.register_forward_pre_hook(switch))
            stack.enter_context(layer.register_forward_hook(switch))
        taken = seconds(lambda: finish(in_order(model, [task])[0]))
    return taken - sum(start - stop for stop, start in zip(switches[::2], switches[1::2], strict=True))


def same_pass(model: LanguageModel, work: Mapping[str, Work], example: Example) -> dict[str, float]:
    """Return each method's median added seconds, over rounds in which each, and the bare answer, goes first once."""
    prompt = DEFAULT_TEMPLATE.fill(example.row.question, example.context)
    bare = Task(prompt.messages, ())
    in_order(model, [bare])  # compiles the kernels for this length
    turns: list[tuple[str, Task, Callable]] = [("bare", bare, id)]
    for name, of_method in work.items():
        turns.append((name, of_method.task(prompt), of_method.finish))
    rounds = []
    for first in range(len(turns)):
        order = turns[first:] + turns[:first]
        rounds.append({name: beside_the_layers(model, task, finish) for name, task, finish in order})
    added = {name: statistics.median(taken[name] - taken["bare"] for taken in rounds) for name in work}
    return {"answer": seconds(partial(in_order, model, [bare]))} | added


def afterwards(baselines: Baselines, settings: Mapping[str, str], example: Example) -> Iterator[tuple[str, float]]:
    """Yield each method's seconds. Work that they share, such as the samples, is done once and counted for each."""
    done: dict[str, tuple[list[Any], float]] = {}
    reused: set[str] = set()

    def keep(title: str, _setting: object, examples: Sequence[Example], work: Callable[..., Any]) -> list[Any]:
        if title not in done:
            started = time.perf_counter()
            done[title] = list(work(examples)), time.perf_counter() - started
        reused.add(title)
        return done[title][0]

    for method, setting in settings.items():
        score = partial(replace(baselines, keep=keep).variants(method, [example])[setting], [example])
        score()
        reused.clear()
        yield method, seconds(score) + sum(done[title][1] for title in reused)


def added_times(
    baselines: Baselines, settings: Mapping[str, str], probes: Mapping[str, Linear], examples: Collection[Example]
) -> list[dict[str, Any]]:
    work = same_pass_work(baselines.model, probes)

    def timed(example: Example) -> dict[str, float]:
        return same_pass(baselines.model, work, example) | dict(afterwards(baselines, settings, example))

    dict(afterwards(baselines, settings, next(iter(examples))))  # loads the second models
    return [{"id": example.row.id} | timed(example) for example in examples]
