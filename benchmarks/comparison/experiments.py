"""Every probe that is fitted on one set's labels: the table's supervised methods, and the paper's ablations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featuregap_rag.calibrate.fitting.paper import Directions, candidate_layers, choose_features, find_directions
from featuregap_rag.calibrate.fitting.validation import Fitter
from featuregap_rag.calibrate.readings.contrasts import contrast_differences, contrast_tasks
from featuregap_rag.calibrate.readings.examples import Example, groups_of, readings_of, wrong_of
from featuregap_rag.calibrate.readings.extraction import extract
from featuregap_rag.calibrate.readings.reader import Reader
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import shipped_probe
from featuregap_rag.signals.reading import Reading, mean_state_name
from featuregap_rag.signals.states import PAPER_FEATURES

from ..models import framing_of
from ..quality.own_answers import columns_of
from .splits import Split

FEWER_LABELS = (64, 128)
DRAWS = 3
CONTRASTED_ROWS = 96  # of the labelled ones; each costs five passes
_RANDOM_DRAWS = 10


def scored(name: str, split: Split, probes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a column of log-odds for each probe. Rounding cannot tie those as it does probabilities near 1."""
    readings = readings_of(split.test)
    return columns_of(name, split.test, {}) | {column: probe.logits(readings) for column, probe in probes.items()}


class Experiments:
    def __init__(self, reader: Reader, labelled: Sequence[Example], start: Probe | None = None) -> None:
        start = start or shipped_probe(reader.facts.fingerprint, "auto", "self")
        self._reader = reader
        self._labelled = labelled
        self._start = start
        self._rows = np.arange(len(labelled))
        self._depth = reader.facts.depth
        differences = contrast_differences(labelled[:CONTRASTED_ROWS], reader, framing_of(reader))
        rows = readings_of(labelled), wrong_of(labelled), groups_of(labelled)
        self._paper = Fitter("paper", *rows, self._depth, None, differences)
        self._auto = replace(
            self._paper, method="auto", start=start, known_directions=start.directions, claims=start.claims
        )
        self.directions = self._paper.directions(self._rows)

    def main(self) -> dict[str, Linear]:
        return {
            "paper": self._paper.fit(self._rows, self.directions),
            "auto": self._auto.fit(self._rows, self._start.directions or self.directions),
            "auto_alone": replace(self._auto, start=None).fit(self._rows, self.directions),
            "pretrained": self._start.linear,
        }

    def with_random_directions(self) -> dict[str, Linear]:
        shape = self._states(self._paper.readings[0]).shape
        fits = {}
        for draw in range(_RANDOM_DRAWS):
            drawn = np.random.default_rng(draw).normal(size=(len(PAPER_FEATURES), *shape))
            fits[f"random_{draw}"] = self._paper.fit(self._rows, dict(zip(PAPER_FEATURES, drawn, strict=True)))
        return fits

    def ablations(self) -> Iterator[tuple[str, Linear]]:
        heads = choose_features(self.directions, self._paper.readings, self._paper.wrong, candidate_layers(self._depth))
        yield from ((name, Linear({name: head}, 0)) for name, head in heads.items())
        for count in FEWER_LABELS:
            for draw in range(DRAWS):
                few = np.random.default_rng(draw).permutation(self._rows)[:count]
                for fitter in (self._paper, self._auto):
                    yield f"{fitter.method}_{count}_{draw}", fitter.fit(few, fitter.directions(few))
        yield from self.with_random_directions().items()
        for name, directions in self._other_directions():
            yield name, self._paper.fit(self._rows, directions)

    def _other_directions(self) -> Iterator[tuple[str, Directions]]:
        plain = np.stack([self._states(reading) for reading in self._paper.readings])
        wrong = self._paper.wrong
        positive = self._positive_states()
        negative = {
            name: {row: positive[name][row] - difference for row, difference in by_row.items()}
            for name, by_row in self._paper.differences.items()
        }
        for name, states in (("positive", positive), ("negative", negative), ("all", {"all": dict(enumerate(plain))})):
            yield f"{name}_pca", find_directions(states, self._rows.tolist())
        yield "mean_diff", {"mean_diff": plain[wrong].mean(0) - plain[~wrong].mean(0)}

    def _positive_states(self) -> Mapping[str, Mapping[int, np.ndarray]]:
        """Return the states of each pair's first prompt. The cache has them from the differences."""
        tasks = [contrast_tasks(example, framing_of(self._reader), self._depth) for example in self._labelled]
        found = {}
        for name, by_row in self._paper.differences.items():
            results = extract(self._reader, [tasks[row][name][0] for row in by_row], "Reading")
            found[name] = {row: self._states(result.reading) for row, result in zip(by_row, results, strict=True)}
        return found

    def _states(self, reading: Reading) -> np.ndarray:
        return np.stack([reading[mean_state_name(layer)] for layer in range(self._depth)])
