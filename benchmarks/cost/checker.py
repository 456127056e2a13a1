"""The checker on any model: a random one, how exactly the engine runs it, and the time of a training step."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from featuregap_rag.backends.reading import read_tasks
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.training.answers import TrainingAnswer
from featuregap_rag.calibrate.training.batches import batches_of
from featuregap_rag.calibrate.training.loop import train_checker
from featuregap_rag.calibrate.training.network import CheckerNetwork
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.task import Task
from featuregap_rag.probe.checker import Checker
from featuregap_rag.signals.checker import FAULTS, REPLY_KINDS
from featuregap_rag.signals.reading import Reading
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from .timing import ANSWER, QUESTION

_ADAPTER_STRENGTH = 1 / 4  # it adds about as much as each matrix gives, so that rounding cannot hide its absence
_SURE = 20.0  # log-odds


class TrainingStep(NamedTuple):
    seconds: float
    error: float  # of its loss on the right answer, relative to the loss that the engine's scores give


class _Lesson(NamedTuple):
    seconds: float
    losses: dict[str, list[float]]  # before it was learned
    checker: Checker  # after it was learned


def random_network(model: LanguageModel) -> CheckerNetwork:
    """Return an untrained checker whose adapter changes the states, and which takes no reply for a refusal."""
    network = CheckerNetwork(model)
    deviation = _ADAPTER_STRENGTH * model.config.initializer_range * model.config.hidden_size**0.5
    for name, weight in network.adapter.items():
        if name.endswith("up"):  # these start at zero
            weight.data.normal_(std=deviation)
        weight.data = weight.data.half().float()  # as a probe stores it
    network.head.reply.bias.data[REPLY_KINDS.index("answers")] = _SURE
    return network


def reread_error(model: LanguageModel, network: CheckerNetwork, context: str) -> float:
    """Return how far the engine's log-odds are from those of Transformers with peft, relative to their spread."""
    right, _ = _twins(context)
    (batch,) = batches_of([right], model.encoder, DEFAULT_TEMPLATE)
    with torch.no_grad():
        faults, _ = network.judge(batch, network.read_context(batch.context_ids))
    expected = faults.cpu().numpy()
    found = _checked(model, network.frozen(), right.row)[FAULTS]
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean()))


def training_step(model: LanguageModel, context: str) -> TrainingStep:
    """Time one step on a right and a wrong answer, while the next context is read, and check that it learns.

    It is the second of three: the first warms the kernels up, and the last saves a checkpoint.
    """
    right, wrong = _twins(context)
    before, step, after = _train(model, [right, wrong], count=3)
    assert after.losses["twins"] < step.losses["twins"], "the step did not lower the loss"
    for name, matrix in step.checker.adapter.items():
        assert np.isfinite(matrix).all(), f"the adapter's {name} is not finite"
        assert matrix.any(), f"no gradient reached the adapter's {name}"

    (loss,) = step.losses["right"]
    checker = _never_refusing(before.checker)
    (log_odds,) = checker(_checked(model, checker, right.row)).claims
    expected = np.logaddexp(0, log_odds)
    return TrainingStep(step.seconds, float(abs(loss - expected) / expected))


def reading_of(model: LanguageModel, task: Task) -> Reading:
    """Return the engine's reading of a task, which must be scored."""
    (batch,) = read_tasks(model, [task])
    (result,) = batch.values()
    assert result.status == "scored", result.detail
    return result.reading


def _train(model: LanguageModel, document: list[TrainingAnswer], count: int) -> list[_Lesson]:
    """Train a new checker on the same document so many times, and return what each lesson took and gave."""
    lessons = []
    started = time.perf_counter()

    def observe(_done: int, network: CheckerNetwork, losses: dict[str, list[float]]) -> None:
        nonlocal started
        network.head.direct.bias.item()  # waits for a GPU to finish the step
        seconds = time.perf_counter() - started
        lessons.append(_Lesson(seconds, losses, network.frozen()))
        started = time.perf_counter()

    with tempfile.TemporaryDirectory() as folder:
        train_checker(model, DEFAULT_TEMPLATE, [[(document,)] * count], Path(folder), observe)
    return lessons


def _twins(context: str) -> tuple[TrainingAnswer, TrainingAnswer]:
    """Return a right answer of one claim, and the same with another number."""
    right = Row(QUESTION, [context], ANSWER, correct=True, id="boat/right")
    start = ANSWER.index("39")
    wrong = replace(right, answer=ANSWER.replace("39", "12"), correct=False, id="boat/wrong")
    wrong = replace(wrong, faults=[(start, start + 2)])
    return TrainingAnswer(right, "answers"), TrainingAnswer(wrong, None)


def _never_refusing(checker: Checker) -> Checker:
    """Return the checker, made sure that every reply answers. The engine keeps no reading of a refusal."""
    bias = checker.head["reply.bias"].copy()
    bias[REPLY_KINDS.index("answers")] = _SURE
    return replace(checker, head={**checker.head, "reply.bias": bias})


def _checked(model: LanguageModel, checker: Checker, row: Row) -> Reading:
    return reading_of(model, Framing(checker=checker).task(row, ()))
