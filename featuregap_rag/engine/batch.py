"""Lays rows out as one batch: prompts end in the same column, and a context that rows share is computed once."""

from collections.abc import Sequence
from typing import Any

import torch

from ..signals.trace import Needs
from .cache import keep_rows, new_cache, own_cache
from .encoding import Encoded
from .model import LanguageModel
from .prefill import cheapest_tail, prefill
from .record import Record
from .recorder import record_pass

_TOKEN_BUDGET = 16_384  # rows times the longest row: bounds the key-value cache
_ANSWER_BUDGET = 1_024  # rows times the longest given answer: bounds the logits
_MAX_ROWS = 32


def plan_batches(
    model: LanguageModel, prompts: Sequence[Encoded], answer_lengths: Sequence[int], to_write: int = 0
) -> list[list[int]]:
    """Row indices in batches of similar length, with rows that share a context side by side.

    Contexts are read one at a time, so only writing gains from a batch that mixes them.
    """
    order = sorted(range(len(prompts)), key=lambda row: (len(prompts[row].opening), prompts[row].ids))
    batches: list[list[int]] = []
    for index in order:
        rows = [*(batches[-1] if batches else []), index]
        longest_answer = max(answer_lengths[row] for row in rows)
        has_room = (
            len(rows) <= (_MAX_ROWS if model.has_plain_cache else 1)
            and len(rows) * (max(len(prompts[row].ids) for row in rows) + longest_answer) <= _TOKEN_BUDGET
            and len(rows) * longest_answer <= _ANSWER_BUDGET
        )
        shares_context = prompts[index].opening == prompts[rows[0]].opening
        is_tree = model.can_branch and len(rows) <= _MAX_ROWS  # which bounds its own passes
        fits = shares_context and (is_tree or has_room) if longest_answer else has_room
        reach = max(len(prompts[row].ids) for row in rows) + (longest_answer or to_write)
        if batches and fits and reach <= (model.batch_limit or reach):
            batches[-1] = rows
        else:
            batches.append([index])
    return batches


class Batch:
    """The live rows of a batch: their cache, their padding and their length so far."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Encoded], needs: Needs) -> None:
        self._model, self._prompts, self._needs = model, prompts, needs
        self._cache: Any = self._new_cache()
        self._is_cached = True
        self.prompt_end = max(len(prompt.ids) for prompt in prompts)
        self.padding = [self.prompt_end - len(prompt.ids) for prompt in prompts]
        self.recorded = max(prompt.recorded_length for prompt in prompts) if needs.question else 1
        self._early_logits: dict[int, torch.Tensor] = {}  # of a row's question, where the prefill covered it
        self._length = 0
        self._first_row: list[int] = []

    def start(self, answers: Sequence[Sequence[int]]) -> Record:
        """Run the prompts, each followed by its given answer. Padding after an answer cannot reach back into it."""
        longest = max(map(len, answers))
        if len(self._prompts) > 1:
            self._prefill()
        elif longest:  # a lone reread is one pass, which nothing continues
            self._cache, self._is_cached = None, False
        rows = [
            [0] * padding + prompt.ids + list(answer) + [0] * (longest - len(answer))
            for padding, prompt, answer in zip(self.padding, self._prompts, answers, strict=True)
        ]
        return self.extend([row[self._length :] for row in rows], self.recorded + longest)

    def extend(self, tokens: Sequence[Sequence[int]], positions: int = 1) -> Record:
        device, switch = self._model.device, self._model.rope_switch
        if switch and len(self._prompts) == 1:  # rows that could reach it run alone
            self._first_row += tokens[0]
            if 0 < self._length <= switch < len(self._first_row):  # the cached keys have the short angles
                self._cache, self._length, tokens = self._new_cache(), 0, [self._first_row]
        inputs = {"input_ids": torch.tensor(tokens, device=device), "cache": self._cache, "use_cache": self._is_cached}
        start, self._length = self._length, self._length + len(tokens[0])
        if any(self.padding):
            place = torch.arange(self._length, device=device) - torch.tensor(self.padding, device=device)[:, None]
            inputs["attention_mask"] = (place >= 0).long()
            if "position_ids" in self._model.arguments:
                inputs["position_ids"] = place[:, start:].clamp(0, self._model.window - 1)
        record = record_pass(self._model, inputs, self._needs, positions)
        self._cache, record.cache = record.cache, None
        return record

    def question_logits(self, record: Record, row: int) -> torch.Tensor | None:
        """What predicts each of the row's `recorded_question` tokens. `record` is the one that `start` gave."""
        prompt = self._prompts[row]
        if not (self._needs.question and prompt.recorded_question) or record.logits is None:
            return None
        logits = record.logits[row, max(self.recorded - prompt.recorded_length, 0) : self.recorded]
        if row in self._early_logits:
            logits = torch.cat([self._early_logits.pop(row), logits])
        return logits[: len(prompt.recorded_question)]

    def keep(self, rows: list[int]) -> list[int]:
        """Drop finished rows, so that they cost nothing more. Gives the new order of the rest."""
        order = keep_rows(self._cache, rows)
        self.padding = [self.padding[row] for row in order]
        return order

    def _new_cache(self) -> Any:
        return new_cache() if self._model.has_plain_cache else own_cache(self._model.config)

    @torch.inference_mode()
    def _prefill(self) -> None:
        tail = cheapest_tail(self._prompts, self._model.device)
        self._length, self.recorded = self.prompt_end - tail, min(self.recorded, tail)
        merged: dict[int, list[torch.Tensor]] = {}
        for row, layers, logits in prefill(self._model, self._prompts, self._needs, tail):
            if logits is not None:
                self._early_logits[row] = logits
            for index, parts in enumerate(layers):
                if index not in merged:
                    rows = len(self._prompts)
                    merged[index] = [part.new_zeros(rows, len(part), self._length, part.shape[2]) for part in parts]
                for whole, part in zip(merged[index], parts, strict=True):
                    whole[row, :, self.padding[row] :] = part
        for index in list(merged):
            self._cache.update(*merged.pop(index), index)
