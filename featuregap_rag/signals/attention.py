"""Where each head looked while the model wrote the tokens that the question lacks, and when it had finished."""

import numpy as np

from .trace import Trace


def attention_by_head(trace: Trace) -> np.ndarray | None:
    if trace.attention is None:
        return None
    writing = trace.attention[:, :-1][:, trace.novel].mean(1, dtype=np.float32)
    return np.sqrt(np.stack([writing, trace.attention[:, -1]])).ravel()
