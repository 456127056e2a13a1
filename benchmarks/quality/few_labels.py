"""What 64 labels buy, against none and 256, on the `test` rows: `python -m benchmarks.quality.few_labels`."""

from collections.abc import Sequence

import numpy as np

from featuregap_rag.calibrate.fitting.fitter import Fitter
from featuregap_rag.calibrate.readings.examples import Example, groups_of, readings_of, wrong_of
from featuregap_rag.probe.linear import Linear
from featuregap_rag.probe.probe import Probe

from .. import store
from ..models import DEFAULT, examples_of, reader_of, shipped
from ..sets import MAIN_SETS, load
from .own_answers import columns_of

FEW = 64
DRAWS = 8


def calibrations(pool: Sequence[Example], start: Probe, depth: int) -> dict[str, Linear]:
    """Return the fits on none of the pool's labels, on all, and on each draw of a few.

    They lack calibration's last step, which rescales the probabilities and changes no order.
    """
    fitter = Fitter("auto", readings_of(pool), wrong_of(pool), groups_of(pool), depth, start, claims=start.claims)
    fits = {"none": start.linear, "all": fitter.fit(np.arange(len(pool)), start.directions)}
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(len(pool))
        fits[f"random_{draw}"] = fitter.fit(order[:FEW], start.directions)
    return fits


def main() -> None:
    start = shipped(DEFAULT)
    rows = []
    for name in MAIN_SETS:
        pool = examples_of(DEFAULT, load(name, "calibration"))
        examples = examples_of(DEFAULT, load(name, "test"))
        fits = calibrations(pool, start, reader_of(DEFAULT).facts.depth)
        rows += store.as_rows(columns_of(name, examples, fits))
    store.save("few_labels", rows)


if __name__ == "__main__":
    main()
