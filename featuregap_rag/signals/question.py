"""How well the context predicted the question. After a failed retrieval, the question comes as a surprise."""

import numpy as np

from .trace import Trace, content_tokens

_SURPRISING = 7.0  # nats


def question_surprise(trace: Trace) -> np.ndarray | None:
    """Return summaries of the question's log-probabilities, or None if the prompt asks before it shows the context."""
    if trace.question_statistics is None:
        return None
    log_p, entropy = trace.question_statistics.T[:2]
    is_content = content_tokens(trace.question, trace.question_spans, trace.language, ignore=set())
    surprise = -log_p[is_content] if is_content.any() else -log_p
    measures = {
        "mean_surprise": -log_p.mean(),
        "mean_entropy": entropy.mean(),
        "content_mean": surprise.mean(),
        "content_greatest": surprise.max(),
        "content_median": np.median(surprise),
        "surprising_share": (surprise > _SURPRISING).mean(),
        "log_excess_surprise": np.log1p(np.maximum(surprise - _SURPRISING, 0).sum()),
        "log_tokens": np.log(len(log_p)),
    }
    return np.array(list(measures.values()))
