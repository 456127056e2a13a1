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
        return [answer_methods.perplexity(each.reading["log_p"]) for each in examples]

    def entropy(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.entropy(samples) for samples in self._samples(examples)]

    def semantic_entropy(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.semantic_entropy(*pair) for pair in self._related(examples)]

    def kernel_language_entropy(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.kernel_language_entropy(related) for _, related in self._related(examples)]

    def eccentricity(self, examples: Examples) -> list[Scores]:
        return [sampling_methods.eccentricity(*pair) for pair in self._related(examples)]

    def sar(self, examples: Examples) -> list[Scores]:
        samples = dict(zip((each.key for each in examples), self._samples(examples), strict=True))
        return self._each("SAR", examples, lambda each: sampling_methods.sar(self.text, samples[each.key]))

    def mars(self, examples: Examples) -> list[Scores]:
        def score(each: Example) -> Scores:
            tokens = each.reading["spans"].tolist(), each.reading["log_p"]
            return answer_methods.mars(self.text, each.row.question, each.answer, *tokens)

        return self._each("MARS", examples, score)

    def judge(self, examples: Examples) -> list[Scores]:
        return [{"": each} for each in self.keep("Judging", self.model_key, examples, partial(judge, self.model))]

    def minicheck(self, with_question: bool, examples: Examples) -> list[float]:
        def score(each: Example) -> float:
            return answer_methods.minicheck(self.text, each.context, each.answer, each.row.question * with_question)

        return self._each("MiniCheck" + ", with questions" * with_question, examples, score)

    def variants(self, method: str, some: Examples) -> dict[str, Variant]:
        if method == "minicheck":  # its settings share no work, so only the chosen one runs on the test rows
            return {"answer alone": partial(self.minicheck, False), "with the question": partial(self.minicheck, True)}
        run = getattr(self, method)
        return {name: lambda examples, name=name: [each[name] for each in run(examples)] for name in run(some)[0]}

    def _samples(self, examples: Examples) -> list[Any]:
        return self.keep("Sampling", self.model_key, examples, partial(draw_samples, self.model))

    def _related(self, examples: Examples) -> Iterator[tuple[Any, np.ndarray]]:
        samples = dict(zip((each.key for each in examples), self._samples(examples), strict=True))

        def relate(each: Example) -> list[Any]:
            return sampling_methods.relations(self.text, each.row.question, samples[each.key]).tolist()

        for each, related in zip(examples, self._each("Relating samples", examples, relate), strict=True):
            yield samples[each.key], np.array(related)

    def _each(self, title: str, examples: Examples, work: Callable[[Example], Any]) -> list[Any]:
        return self.keep(title, [self.model_key, self.text.names], examples, lambda chunk: list(map(work, chunk)))


def best_setting(variants: dict[str, Variant], examples: Examples) -> str:
    return max(variants, key=lambda name: prr(np.array(variants[name](examples)), wrong_of(examples)))
