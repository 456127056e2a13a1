"""Heads that are ready to be fitted."""

from collections.abc import Sequence

import numpy as np

from featuregap_rag.probe.linear import Head
from featuregap_rag.signals.reading import Reading


def blank_head(source: str, readings: Sequence[Reading]) -> Head | None:
    """A head with these readings' centre and scale, and no weights yet; None if none of them has the source."""
    values = np.array([reading[source] for reading in readings if source in reading])
    if not len(values):
        return None
    spread = values.std(0)
    # A value that hardly varies here must not explode when it varies elsewhere.
    scale = np.maximum(spread, max(0.1 * float(np.median(spread)), 1e-6))
    return Head(source, values.mean(0), scale, np.zeros_like(scale))
