"""Gathers one row's share of the passes, and makes its trace."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from ..signals.trace import Trace
from ..text.words import Span
from .attention import attention_regions, summarise_attention
from .encoding import Encoded
from .model import LanguageModel
from .record import Keys, Record

_LOGIT_ROWS_AT_ONCE = 64


@dataclass
class Tape:
    """One row's slices of the passes so far, from the last prompt token on."""

    encoded: Encoded
    depth: int
    question_statistics: torch.Tensor | None
    states: dict[int, list[torch.Tensor]] = field(default_factory=dict)
    queries: dict[int, list[torch.Tensor]] = field(default_factory=dict)
    statistics: list[torch.Tensor] = field(default_factory=list)
    skipped: int = 0  # tokens between the prompt and the answer

    def restart(self, skipped: int) -> None:
        """What was written so far is thinking, and the answer begins after it."""
        self.states, self.queries, self.statistics, self.skipped = {}, {}, [], skipped

    def add(self, record: Record, row: int, positions: slice | list[int]) -> None:
        for layer, states in record.states.items():
            self.states.setdefault(layer, []).append(states[row, positions])
        for layer, queries in record.queries.items():
            self.queries.setdefault(layer, []).append(queries[row, :, positions])

    def finish(self, answer: str, spans: Sequence[Span], keys: dict[int, Keys], row: int, padding: int) -> Trace:
        encoded, rows = self.encoded, len(spans) + 1
        assert encoded.prompt is not None
        device = next(iter(self.states.values()))[0].device
        length = len(encoded.ids) + self.skipped + len(spans)
        regions = attention_regions(encoded, length, len(spans), device)
        attention = [
            summarise_attention(
                torch.cat(self.queries[layer], 1)[:, :rows],
                replace(layer_keys, tensor=layer_keys.tensor[row, :, padding : padding + length]),
                regions,
                encoded.context,
            ).to(device)
            for layer, layer_keys in keys.items()
            if layer_keys.tensor.shape[2] >= padding + length  # not so where the cache keeps only a window
        ]
        asked = self.question_statistics
        unrecorded = encoded.recorded_question.start - encoded.question.start
        return Trace(
            question=encoded.prompt.meaning,
            context=encoded.prompt.context,
            answer=answer,
            spans=list(spans),
            depth=self.depth,
            layers=tuple(self.states),
            states=torch.stack([torch.cat(pieces)[:rows].to(device) for pieces in self.states.values()]),
            statistics=torch.cat(self.statistics)[:rows].cpu().numpy() if self.statistics else None,
            attention=torch.cat(attention).cpu().numpy() if attention else None,
            question_spans=[] if asked is None else list(encoded.question_spans[unrecorded:]),
            question_statistics=None if asked is None else asked.cpu().numpy(),
        )


def token_statistics(model: LanguageModel, logits: torch.Tensor, tokens: Sequence[int]) -> torch.Tensor:
    """`trace.TOKEN_MEASURES` for each position, from the raw logits."""
    chosen = torch.tensor(tokens, device=logits.device)[:, None]
    ends = torch.tensor(model.end_ids or [0], device=logits.device)
    rows = []
    for chunk, picked in zip(logits.split(_LOGIT_ROWS_AT_ONCE), chosen.split(_LOGIT_ROWS_AT_ONCE), strict=True):
        log_p = chunk.log_softmax(-1, dtype=torch.float32).clamp_(min=-80)
        best, second = log_p.topk(2).values.unbind(-1)
        entropy = -torch.linalg.vecdot(log_p.exp(), log_p)
        rows.append(torch.stack([log_p.gather(1, picked)[:, 0], entropy, best, second, log_p[:, ends].logsumexp(1)], 1))
    return torch.cat(rows)
