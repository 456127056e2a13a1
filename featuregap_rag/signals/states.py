"""Hidden states, pooled over the answer."""

import numpy as np

from .trace import Trace

PAPER_FEATURES = ("context_reliance", "context_comprehension", "honesty")  # each a direction in a mean state


def spread_layers(depth: int) -> tuple[int, ...]:
    """Return five layers from 3/8 to 7/8 of the depth."""
    return tuple(sorted({max(round(depth * eighths / 8) - 1, 0) for eighths in range(3, 8)}))


def mean_state(trace: Trace, layer: int) -> np.ndarray:
    """Return the paper's pooling: the plain mean over the positions that predict the answer's tokens."""
    weights = np.append(np.ones(len(trace.spans)), 0)
    return trace.pool([layer], weights[None]).ravel()


def weighted_states(trace: Trace) -> np.ndarray | None:
    """Return two means: before the tokens at which the model had a choice, and after the novel ones."""
    if trace.statistics is None:
        return None
    entropy = trace.statistics[:-1, 1]
    choosing = np.append(entropy + 1e-3, 0)
    having_chosen = np.append(0, trace.novel)
    return trace.pool(spread_layers(trace.depth), np.stack([choosing, having_chosen])).ravel()
