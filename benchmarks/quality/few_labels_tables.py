"""The table of `few_labels.py`, from its per-row results."""

from collections.abc import Iterator

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import prr

from .. import store
from ..estimates import Line, lead, mean_of, measure, split
from ..sets import MAIN_SETS

_COLUMNS = {
    "perplexity": "Perplexity",
    "none": "No labels",
    "random_": "64",
    "all": "256",
}
_LEAST_GAIN = 0.01  # of PRR; a share of less is noise


def few_labels() -> Iterator[Line]:
    """Yield the PRR with each number of labels. The last two columns are of the fits on 64."""
    table = store.load("few_labels")
    yield "Answers", *_COLUMNS.values(), "Share of 256's gain", "Lead over the better free one"
    lines = {name: (name,) for name in MAIN_SETS} | {"Own answers, mean": MAIN_SETS}
    for title, names in lines.items():
        parts = split(table, "set", names)
        means = {}
        for column in _COLUMNS:
            means[column] = np.mean([measure(prr, column)(part) for part in parts])
        gain_of_all = means["all"] - means["none"]
        gain_of_few = means["random_"] - means["none"]
        share = "no gain"
        if gain_of_all >= _LEAST_GAIN:
            share = f"{gain_of_few / gain_of_all:.0%}"
        better = max(("perplexity", "none"), key=lambda column: means[column])
        cells = [f"{mean:.3f}" for mean in means.values()]
        yield title, *cells, share, mean_of(parts, lead("random_", better))


TABLES = {"few_labels": few_labels}
