"""What 64 labels buy, against none and 256, on the `test` rows: `python -m benchmarks.quality.few_labels`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from featuregap_rag.calibrate.fitting.fitter import Fitter
from featuregap_rag.calibrate.readings.examples import Example, groups_of, readings_of, wrong_of
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Probe
from featuregap_rag.signals.reading import PERPLEXITY

from .. import store
from ..models import DEFAULT, examples_of, reader_of, shipped
from ..sets import MAIN_SETS, load

FEW, DRAWS = 64, 8


def calibrations(pool: Sequence[Example], start: Probe, depth: int) -> Iterator[tuple[str, Linear]]:
    """Without the last step, which rescales the probabilities and changes no order."""
    rows = readings_of(pool), wrong_of(pool), groups_of(pool)
    plain = Fitter("auto", *rows, depth, start, claims=start.claims)
    yield "none", start.linear
    yield "all", plain.fit(np.arange(len(pool)), start.directions)
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(len(pool))
        yield f"random_{draw}", plain.fit(order[:FEW], start.directions)


def measured(name: str, pool: Sequence[Example], fresh: Sequence[Example], start: Probe, depth: int) -> list[dict]:
    readings = readings_of(fresh)
    columns: dict[str, Any] = {
        "set": [name] * len(fresh),
        "id": [each.row.id for each in fresh],
        "passage": [f"p{digest(each.context)[:8]}" for each in fresh],
        "wrong": wrong_of(fresh),
        "perplexity": [reading[PERPLEXITY][0] for reading in readings],
    }
    return store.as_rows(
        columns | {key: expit(each.logits(readings)) for key, each in calibrations(pool, start, depth)}
    )


def _examples(name: str, split: str) -> list[Example]:
    return examples_of(DEFAULT, load(name, split))


def main() -> None:
    rows = []
    start = shipped(DEFAULT)
    for name in MAIN_SETS:
        pool, fresh = _examples(name, "calibration"), _examples(name, "test")
        rows += measured(name, pool, fresh, start, reader_of(DEFAULT).facts.depth)
    store.save("few_labels", rows)


if __name__ == "__main__":
    main()
