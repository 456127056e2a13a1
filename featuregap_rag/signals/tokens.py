"""How sure the model was of the answer's tokens, above all of the novel ones: those that the question lacks."""

import numpy as np

from .trace import Trace


def token_statistics(trace: Trace) -> np.ndarray | None:
    """Return summaries of the tokens' probabilities. Stored probes read them by position."""
    if trace.statistics is None:
        return None
    log_p, entropy, best_log_p, second_log_p, _ = trace.statistics[:-1].T
    novel = trace.novel
    first_novel = novel.argmax()
    margin = np.exp(best_log_p) - np.exp(second_log_p)
    gap = best_log_p - log_p  # zero for the model's own greedy answer
    surprises = {
        "mean": -log_p.mean(),
        "greatest": -log_p.min(),
        "novel_mean": -log_p[novel].mean(),
        "novel_greatest": -log_p[novel].min(),
        "novel_sum": -log_p[novel].sum(),
        "first_novel": -log_p[first_novel],
        "of_ending_here": -trace.statistics[-1, -1],
        "novel_mean_gap": gap[novel].mean(),
        "novel_greatest_gap": gap[novel].max(),
    }
    others = {
        "mean_entropy": entropy.mean(),
        "first_entropy": entropy[0],
        "first_novel_entropy": entropy[first_novel],
        "novel_mean_entropy": entropy[novel].mean(),
        "novel_greatest_entropy": entropy[novel].max(),
        "novel_mean_margin": margin[novel].mean(),
        "novel_least_margin": margin[novel].min(),
        "log_tokens": np.log(len(log_p)),
        "log_novel_tokens": np.log(novel.sum()),
        "novel_share": novel.mean(),
    }
    log_surprises = np.log(np.maximum(list(surprises.values()), 0) + 0.05)  # since their tails are heavy
    return np.array([*log_surprises, *others.values()])


def log_perplexity(trace: Trace) -> np.ndarray | None:
    """Return the baseline that every probe is compared with."""
    if trace.statistics is None:
        return None
    return -trace.log_p.mean(keepdims=True)
