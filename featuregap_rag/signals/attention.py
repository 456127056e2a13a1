"""Where each head looked while the model wrote the tokens that the question lacks."""

import numpy as np

from ..trace import Trace


def attention_by_head(trace: Trace) -> np.ndarray | None:
    if trace.attention is None:
        return None
    return np.sqrt(trace.attention[:, :-1][:, trace.novel].mean(1, dtype=np.float32)).ravel()
