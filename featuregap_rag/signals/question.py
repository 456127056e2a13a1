"""How well the context predicted the question. After a failed retrieval, the question comes as a surprise."""

import numpy as np

from .trace import Trace, content_tokens

_SURPRISING = 7.0  # nats


def question_surprise(trace: Trace) -> np.ndarray | None:
    if trace.question_statistics is None:  # the template asks before it shows the context
        return None
    log_p, entropy = trace.question_statistics.T[:2]
    content = content_tokens(trace.question, trace.question_spans, trace.language, ignore=set())
    surprise = -log_p[content if content.any() else slice(None)]
    return np.array(
        [
            -log_p.mean(),
            entropy.mean(),
            surprise.mean(),
            surprise.max(),
            np.median(surprise),
            (surprise > _SURPRISING).mean(),
            np.log1p(np.maximum(surprise - _SURPRISING, 0).sum()),
            np.log(len(log_p)),
        ]
    )
