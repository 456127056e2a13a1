"""The checker that training ends with: the mean of its weights halfway through the rounds and after the last.

Later rounds teach new kinds of answer, and cost some of what the first ones taught. The mean keeps more of both.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.probe.checker import Checker
from featuregap_rag.text.prompts.prompt import Template

from .curriculum import Round
from .loop import train_checker


def train_averaged_checker(model: LanguageModel, template: Template, rounds: Sequence[Round], folder: Path) -> Checker:
    """Train through all rounds, and return the mean. `folder` keeps the checkpoints."""
    last = train_checker(model, template, rounds, folder)
    halfway = train_checker(model, template, rounds[: len(rounds) // 2], folder)  # found in its checkpoint
    return mean_checker([halfway, last])


def mean_checker(checkers: Sequence[Checker]) -> Checker:
    """Return the mean of stages of one training run."""
    stages = [checker.tensors for checker in checkers]
    means = {}
    for name, tensor in stages[0].items():
        means[name] = np.mean([stage[name] for stage in stages], axis=0, dtype=np.float32).astype(tensor.dtype)
    return Checker.from_tensors(means)
