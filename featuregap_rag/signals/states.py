"""Hidden states, pooled over the answer."""

import numpy as np

from .trace import Trace

PAPER_FEATURES = ("context_reliance", "context_comprehension", "honesty")  # each a direction in a mean state


def spread_layers(depth: int) -> tuple[int, ...]:
    """Five layers from 3/8 to 7/8 of the depth."""
    return tuple(sorted({max(round(depth * eighths / 8) - 1, 0) for eighths in range(3, 8)}))


def mean_state(trace: Trace, layer: int) -> np.ndarray:
    """The paper's pooling: the plain mean over the positions that predict the answer's tokens."""
    return trace.pool([layer], np.array([[1.0] * len(trace.spans) + [0.0]])).ravel()


def weighted_states(trace: Trace) -> np.ndarray | None:
    """Before the tokens at which the model had a choice, and after those that the question lacks."""
    if trace.statistics is None:
        return None
    choosing, having_chosen = np.append(trace.statistics[:-1, 1] + 1e-3, 0), np.append(0, trace.novel)
    return trace.pool(spread_layers(trace.depth), np.stack([choosing, having_chosen])).ravel()
