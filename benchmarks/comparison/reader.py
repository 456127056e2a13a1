"""The product's readings, with what the baselines need from the same pass."""

from dataclasses import replace
from typing import Any

import numpy as np

from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.engine.task import Result
from featuregap_rag.signals.trace import ATTENTION_MEASURES, Trace

FULL_MEAN = "full_mean"  # the authors' mean state by layer, which includes the state after the last token


def last_states(trace: Trace) -> np.ndarray:
    """Return SAPLMA's input: each layer's state at the answer's last token."""
    return trace.states[:, -1].float().cpu().numpy()


def lookback_ratios(on_answer: np.ndarray, prompt_tokens: int) -> np.ndarray:
    """Return Lookback Lens's input, a ratio for each head.

    It is the mean attention to a prompt token, as a share of that plus the mean attention to an answer token.
    `on_answer` (head, token) is what each of the answer's tokens gives to the answer.
    """
    to_prompt = (1 - on_answer) / prompt_tokens
    to_answer = on_answer / np.arange(1, on_answer.shape[1] + 1)
    return (to_prompt / (to_prompt + to_answer)).mean(1)


def lookback(result: Result) -> np.ndarray:
    assert result.trace is not None
    assert result.trace.attention is not None
    return lookback_ratios(result.trace.attention[:, 1:, ATTENTION_MEASURES.index("answer")], result.input_tokens)


class BaselineReader(LocalReader):
    def __init__(self, model: Any, tokenizer: Any = None) -> None:
        super().__init__(model, tokenizer)
        self.model = self._model
        self.facts = replace(self.facts, dtype=f"{self.facts.dtype}, with baselines")  # its own entries in the cache

    def _kept(self, result: Result) -> Result:
        kept = super()._kept(result)
        trace = result.trace
        if not kept.reading or trace is None:
            return kept
        extras = {FULL_MEAN: trace.states.float().mean(1).cpu().numpy()}
        if trace.statistics is not None:
            extras |= {
                "last_states": last_states(trace),
                "lookback": lookback(result),
                "log_p": trace.log_p,
                "spans": np.array(trace.spans),
            }
        return replace(
            kept, reading=kept.reading | {name: np.ascontiguousarray(value) for name, value in extras.items()}
        )
