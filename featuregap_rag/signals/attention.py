"""Where each head looked while the model wrote the tokens that the question lacks, and when it had finished."""

import numpy as np

from .trace import Trace


def attention_by_head(trace: Trace) -> np.ndarray | None:
    """Return each head's attention measures while writing and at the end, or None if they were not recorded."""
    if trace.attention is None:
        return None
    writing = trace.attention[:, :-1][:, trace.novel].mean(1, dtype=np.float32)
    finished = trace.attention[:, -1]
    return np.sqrt(np.stack([writing, finished])).ravel()
