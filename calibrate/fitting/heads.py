"""Heads that are ready to be fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.probe.linear import Head
from featuregap_rag.probe.verdict import VERDICTS
from featuregap_rag.signals.reading import PERPLEXITY, SIGNALS, Reading
from featuregap_rag.signals.states import PAPER_FEATURES

from .adaptation import PERPLEXITY_HEAD


def starting_heads(start: Mapping[str, Head], readings: Sequence[Reading]) -> dict[str, Head]:
    """Return the starting probe's heads, and blank ones on the scale of these readings for the signals it lacks."""
    heads = blank_heads(readings)
    perplexity = _blank_head(PERPLEXITY, readings)
    if perplexity:
        heads[PERPLEXITY_HEAD] = replace(perplexity, clipped=False)  # ties would rank worse than the baseline
    for name in [*heads, *PAPER_FEATURES]:
        if name in start:
            heads[name] = start[name]
    return heads


def blank_heads(readings: Sequence[Reading]) -> dict[str, Head]:
    """Return a head without weights for each signal and each verdict that the readings hold."""
    heads = {}
    for name in SIGNALS:
        head = _blank_head(name, readings)
        if head:
            heads[name] = head
    for name in VERDICTS:
        if name in readings[0]:
            heads[name] = Head(name, centre=np.zeros(1), scale=np.ones(1), weights=np.zeros(1), clipped=False)
    return heads


def _blank_head(source: str, readings: Sequence[Reading]) -> Head | None:
    """Return a head with these readings' centre and scale and no weights, or None if none of them has the source."""
    values = np.array([reading[source] for reading in readings if source in reading])
    if not len(values):
        return None
    deviations = values.std(0)
    # A value that hardly varies here must not explode when it varies elsewhere.
    least_scale = max(0.1 * float(np.median(deviations)), 1e-6)
    scale = np.maximum(deviations, least_scale)
    return Head(source, centre=values.mean(0), scale=scale, weights=np.zeros_like(scale))
