"""Runs the nine baselines that are not fitted. Each takes the setting that does best on `calibration` rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import prr
from featuregap_rag.calibrate.readings.examples import Example, wrong_of
from featuregap_rag.engine.model import LanguageModel

from . import answer_methods, sampling_methods
from .generation import draw_samples, judge
from .memo import remembered
from .sampling_methods import Scores
from .text_models import TextModels

Examples = Sequence[Example]
Variant = Callable[[Examples], Sequence[float]]

UNSUPERVISED = (
    "perplexity",
    "entropy",
    "semantic_entropy",
    "kernel_language_entropy",
    "eccentricity",
    "judge",
    "mars",
    "minicheck",
    "sar",
)


@dataclass(frozen=True)
class Baselines:
    """Each method gives every example's scores, by setting. `keep` stands between them and all costly work."""

    model: LanguageModel
    model_key: str
    text: TextModels
    keep: Callable[..., list[Any]] = remembered

    def perplexity(self, examples: Examples) -> list[Scores]:
        return [answer_methods.perplexity(example.reading["log_p"]) for example in examples]

    def entropy(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.entropy(samples) for samples in self._samples(examples)]

    def semantic_entropy(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.semantic_entropy(*pair) for pair in self._related(examples)]

    def kernel_language_entropy(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.kernel_language_entropy(related) for _, related in self._related(examples)]

    def eccentricity(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.eccentricity(*pair) for pair in self._related(examples)]

    def sar(self, examples: Examples) -> list[Scores]:
        samples = dict(zip((example.key for example in examples), self._samples(examples), strict=True))
        return self._kept("SAR", examples, lambda example: sampling_methods.sar(self.text, samples[example.key]))

    def mars(self, examples: Examples) -> list[Scores]:
        def score(example: Example) -> Scores:
            tokens = example.reading["spans"].tolist(), example.reading["log_p"]
            return answer_methods.mars(self.text, example.row.question, example.answer, *tokens)

        return self._kept("MARS", examples, score)

    def judge(self, examples: Examples) -> list[Scores]:
        return [{"": doubt} for doubt in self.keep("Judging", self.model_key, examples, partial(judge, self.model))]

    def minicheck(self, with_question: bool, examples: Examples) -> list[float]:
        def score(example: Example) -> float:
            lead = example.row.question if with_question else ""
            return answer_methods.minicheck(self.text, example.context, example.answer, lead)

        title = "MiniCheck, with questions" if with_question else "MiniCheck"
        return self._kept(title, examples, score)

    def variants(self, method: str, some: Examples) -> dict[str, Variant]:
        """Return a function for each of the method's settings. `some` examples are scored to learn their names."""
        if method == "minicheck":  # its settings share no work, so only the chosen one runs on the test rows
            return {"answer alone": partial(self.minicheck, False), "with the question": partial(self.minicheck, True)}
        run = getattr(self, method)

        def scores_under(setting: str, examples: Examples) -> list[float]:
            return [scores[setting] for scores in run(examples)]

        return {setting: partial(scores_under, setting) for setting in run(some)[0]}

    def _samples(self, examples: Examples) -> list[Any]:
        return self.keep("Sampling", self.model_key, examples, partial(draw_samples, self.model))

    def _related(self, examples: Examples) -> Iterator[tuple[Any, np.ndarray]]:
        samples = dict(zip((example.key for example in examples), self._samples(examples), strict=True))

        def relate(example: Example) -> list[Any]:
            return sampling_methods.relations(self.text, example.row.question, samples[example.key]).tolist()

        for example, related in zip(examples, self._kept("Relating samples", examples, relate), strict=True):
            yield samples[example.key], np.array(related)

    def _kept(self, title: str, examples: Examples, work: Callable[[Example], Any]) -> list[Any]:
        """Return what `work` gives for each example, through `keep`."""
        return self.keep(title, [self.model_key, self.text.names], examples, lambda chunk: list(map(work, chunk)))


def best_setting(variants: dict[str, Variant], examples: Examples) -> str:
    """Return the setting with the highest PRR on these examples."""
    return max(variants, key=lambda name: prr(np.array(variants[name](examples)), wrong_of(examples)))
