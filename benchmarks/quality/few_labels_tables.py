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
    """PRR. The last columns are of the 64 labels."""
    table = store.load("few_labels")
    yield "Answers", *_COLUMNS.values(), "Share of 256's gain", "Lead over the better free one"
    lines = {name: (name,) for name in MAIN_SETS} | {"Own answers, mean": MAIN_SETS}
    for title, names in lines.items():
        parts = split(table, "set", names)
        means = {column: np.mean([measure(prr, column)(part) for part in parts]) for column in _COLUMNS}
        gain = means["all"] - means["none"]
        share = f"{(means['random_'] - means['none']) / gain:.0%}" if gain >= _LEAST_GAIN else "no gain"
        better = max(("perplexity", "none"), key=lambda column: means[column])
        yield title, *(f"{mean:.3f}" for mean in means.values()), share, mean_of(parts, lead("random_", better))


TABLES = {"few_labels": few_labels}
