"""Gathers what the passes recorded about one answer, and makes its trace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..signals.trace import Trace
from ..text.words import Span
from .attention import attention_regions, summarise_attention
from .encoding import Encoded
from .runs import STATISTICS, Activations, Run, concatenate, select_rows


@dataclass
class TraceBuilder:
    encoded: Encoded
    depth: int  # of the model
    question_statistics: torch.Tensor | None
    rows: list[Activations]  # from the last prompt token on
    skipped: int = 0  # tokens between the prompt and the answer

    def restart(self, skipped: int) -> None:
        """Forget the rows so far: the `skipped` tokens were thinking, and the answer begins after them."""
        self.rows = []
        self.skipped = skipped

    def finish(self, answer: str, spans: Sequence[Span], last_run: Run) -> Trace:
        """Return the trace of the answer, whose tokens lie at `spans`."""
        encoded = self.encoded
        assert encoded.prompt is not None
        activations = select_rows(concatenate(self.rows), slice(len(spans) + 1))
        states = {layer: tensor for (kind, layer), tensor in activations.items() if kind == "states"}
        device = next(iter(states.values())).device
        attention = self._attention(activations, len(spans), last_run, device)
        question_spans = []
        if self.question_statistics is not None:
            unrecorded = encoded.recorded_question.start - encoded.question.start
            question_spans = list(encoded.question_spans[unrecorded:])
        return Trace(
            question=encoded.prompt.question,
            context=encoded.prompt.context,
            answer=answer,
            spans=list(spans),
            depth=self.depth,
            layers=tuple(states),
            states=torch.stack([tensor.to(device) for tensor in states.values()]),
            statistics=_as_array(activations.get(STATISTICS)),
            attention=_as_array(attention),
            question_spans=question_spans,
            question_statistics=_as_array(self.question_statistics),
        )

    def _attention(
        self, activations: Activations, answer_length: int, last_run: Run, device: torch.device
    ) -> torch.Tensor | None:
        """Return the attention measures of the recorded layers as (head, row, measure); None if none can be read."""
        if not last_run.attention_specs:
            return None
        length = len(self.encoded.ids) + self.skipped + answer_length
        regions = attention_regions(self.encoded, length, answer_length, device)
        summaries = []
        for layer, spec in last_run.attention_specs.items():
            keys = last_run.keys_and_values(spec.slot)[0]
            if keys.shape[1] < length:  # the layer keeps only a window of them
                continue
            queries = activations["queries", layer]
            summary = summarise_attention(queries, keys[:, :length], spec, regions, self.encoded.context)
            summaries.append(summary.to(device))
        return torch.cat(summaries) if summaries else None


def _as_array(tensor: torch.Tensor | None) -> np.ndarray | None:
    if tensor is None:
        return None
    return tensor.cpu().numpy()
