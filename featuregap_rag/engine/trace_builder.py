"""Gathers one row's share of the passes, and makes its trace."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..signals.trace import Trace
from ..text.words import Span
from .attention import attention_regions, summarise_attention
from .encoding import Encoded
from .runs import STATISTICS, Activations, Run, joined, rows_of


@dataclass
class TraceBuilder:
    encoded: Encoded
    depth: int
    question_statistics: torch.Tensor | None
    rows: list[Activations]  # from the last prompt token on
    skipped: int = 0  # tokens between the prompt and the answer

    def restart(self, skipped: int) -> None:
        """What was written so far is thinking, and the answer begins after it."""
        self.rows, self.skipped = [], skipped

    def finish(self, answer: str, spans: Sequence[Span], last: Run) -> Trace:
        encoded, notes = self.encoded, rows_of(joined(self.rows), slice(len(spans) + 1))
        assert encoded.prompt is not None
        states = {layer: each for (kind, layer), each in notes.items() if kind == "states"}
        device = next(iter(states.values())).device
        length = len(encoded.ids) + self.skipped + len(spans)
        regions = attention_regions(encoded, length, len(spans), device) if last.looks else None
        attention = [
            summarise_attention(notes["queries", layer], keys[:, :length], look, regions, encoded.context).to(device)
            for layer, look in last.looks.items()
            if regions is not None and (keys := last.seen(look.slot)[0]).shape[1] >= length  # not if it keeps a window
        ]
        asked = self.question_statistics
        unrecorded = encoded.recorded_question.start - encoded.question.start
        return Trace(
            question=encoded.prompt.question,
            context=encoded.prompt.context,
            answer=answer,
            spans=list(spans),
            depth=self.depth,
            layers=tuple(states),
            states=torch.stack([each.to(device) for each in states.values()]),
            statistics=notes[STATISTICS].cpu().numpy() if STATISTICS in notes else None,
            attention=torch.cat(attention).cpu().numpy() if attention else None,
            question_spans=[] if asked is None else list(encoded.question_spans[unrecorded:]),
            question_statistics=None if asked is None else asked.cpu().numpy(),
        )
