"""Hidden states, pooled over the positions that predict the answer's tokens."""

import numpy as np

from ..trace import Trace


def spread_layers(depth: int) -> tuple[int, ...]:
    """Five layers from 3/8 to 7/8 of the depth."""
    return tuple(sorted({max(round(depth * eighths / 8) - 1, 0) for eighths in range(3, 8)}))


def mean_state(trace: Trace, layer: int) -> np.ndarray:
    """The paper's pooling."""
    return trace.pool([layer], np.ones(len(trace.spans)))[0]


def weighted_states(trace: Trace) -> np.ndarray | None:
    """Weighted to the tokens at which the model had a choice."""
    if trace.statistics is None:
        return None
    return trace.pool(spread_layers(trace.depth), trace.statistics[:-1, 1] + 1e-3).ravel()
