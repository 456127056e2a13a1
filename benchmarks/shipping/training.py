"""Trains the default model's checker as `featuregap pretrain` does, and keeps it at stages on the way.

`python -m benchmarks.shipping.training` leaves the checkpoint that `benchmarks.shipping.pretrain` ships, and the
stages that `benchmarks.quality.curve` measures.
"""

from collections import defaultdict
from itertools import accumulate
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.cache import checkpoint_folder
from featuregap_rag.calibrate.readings.curriculum import graded_answers
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.training.curriculum import training_rounds
from featuregap_rag.calibrate.training.loop import train_checker
from featuregap_rag.calibrate.training.network import CheckerNetwork, load_for_training
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.choice import DEFAULT_MODEL
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from ..models import reader_of
from .examples import public_examples

_STAGE_LESSONS = 50


def stage_path(lessons: int) -> Path:
    return checkpoint_folder() / f"stage-{lessons}.safetensors"


def stage(lessons: int) -> Checker:
    """Return the checker as it was after so many lessons."""
    return Checker.from_tensors(safetensors.numpy.load_file(stage_path(lessons)))


def graded_rows() -> list[Row]:
    """Return the default model's own answers and the public examples, with their labels."""
    return graded_answers(reader_of(DEFAULT_MODEL), Framing(), make_grader("match"), 1.0, read_rows(public_examples()))


def main() -> None:
    rounds = training_rounds(graded_rows=graded_rows())
    ends = list(accumulate(map(len, rounds)))
    recent = defaultdict(list)

    def observe(done: int, network: CheckerNetwork, losses: dict[str, list[float]]) -> None:
        for name, values in losses.items():
            recent[name] += values
        if done % _STAGE_LESSONS == 0 or done in ends:
            safetensors.numpy.save_file(network.frozen().tensors, stage_path(done))
            means = ", ".join(f"{name} {np.mean(values):.3f}" for name, values in recent.items())
            print(f"{done} of {ends[-1]} lessons: {means}", flush=True)
            recent.clear()

    torch.set_num_threads(1)  # training keeps two threads busy, which is faster than two for each product
    model = load_for_training(DEFAULT_MODEL)
    train_checker(model, DEFAULT_TEMPLATE, rounds, checkpoint_folder(), observe)


if __name__ == "__main__":
    main()
