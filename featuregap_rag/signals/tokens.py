"""How sure the model was of the answer's tokens, above all of those that the question lacks."""

import numpy as np

from .trace import Trace


def token_statistics(trace: Trace) -> np.ndarray | None:
    if trace.statistics is None:
        return None
    log_p, entropy, best, second, _ = trace.statistics[:-1].T
    novel, margin = trace.novel, np.exp(best) - np.exp(second)
    first = novel.argmax()
    surprises = [  # heavy-tailed, hence the logarithm below
        -log_p.mean(),
        -log_p.min(),
        -log_p[novel].mean(),
        -log_p[novel].min(),
        -log_p[novel].sum(),
        -log_p[first],
        -trace.statistics[-1, -1],  # of ending here
        (best - log_p)[novel].mean(),  # zero for the model's own greedy answer
        (best - log_p)[novel].max(),
    ]
    return np.array(
        [
            *np.log(np.maximum(surprises, 0) + 0.05),
            entropy.mean(),
            entropy[0],
            entropy[first],
            entropy[novel].mean(),
            entropy[novel].max(),
            margin[novel].mean(),
            margin[novel].min(),
            np.log(len(log_p)),
            np.log(novel.sum()),
            novel.mean(),
        ]
    )


def log_perplexity(trace: Trace) -> np.ndarray | None:
    """The baseline that every probe is compared with."""
    return None if trace.statistics is None else -trace.statistics[:-1, 0].mean(keepdims=True)
