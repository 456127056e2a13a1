"""Lays rows out as one batch: prompts end in the same column, and a context that rows share is computed once."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

from ..trace import Needs
from .cache import keep_rows, new_cache
from .encoding import Encoded
from .model import LanguageModel
from .recorder import Record, record_pass

_TOKEN_BUDGET = 16_384  # rows times the longest row: bounds the key-value cache
_ANSWER_BUDGET = 1_024  # rows times the longest given answer: bounds the logits
_MAX_ROWS = 32


def plan_batches(model: LanguageModel, prompts: Sequence[Encoded], answer_lengths: Sequence[int]) -> list[list[int]]:
    """Row indices in batches of similar length, with rows that share a context side by side.

    Contexts are read one at a time, so only writing gains from a batch that mixes them. Where a context has several
    questions, every row of its batch is padded to the longest of them; such rows are therefore kept together.
    """
    questions = Counter(opening for opening, _ in {(prompt.opening, tuple(prompt.ids)) for prompt in prompts})
    keys = [(questions[prompt.opening] > 1, len(prompt.opening), prompt.ids) for prompt in prompts]
    order = sorted(range(len(prompts)), key=keys.__getitem__)
    batches: list[list[int]] = []
    for index in order:
        rows = [*(batches[-1] if batches else []), index]
        longest_answer = max(answer_lengths[row] for row in rows)
        fits = (
            len(rows) <= (_MAX_ROWS if model.has_plain_cache else 1)
            and len(rows) * (max(len(prompts[row].ids) for row in rows) + longest_answer) <= _TOKEN_BUDGET
            and len(rows) * longest_answer <= _ANSWER_BUDGET
            and (not longest_answer or prompts[index].opening == prompts[rows[0]].opening)
        )
        if batches and fits:
            batches[-1] = rows
        else:
            batches.append([index])
    return batches


def _groups(prompts: Sequence[Encoded]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, prompt in enumerate(prompts):
        groups[prompt.opening].append(index)
    return list(groups.values())


class Batch:
    """The live rows of a batch: their cache, their padding and their length so far."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Encoded], needs: Needs) -> None:
        self._model, self._prompts, self._needs = model, prompts, needs
        self._cache: Any = new_cache() if model.has_plain_cache else None
        self.prompt_end = max(len(prompt.ids) for prompt in prompts)
        self.padding = [self.prompt_end - len(prompt.ids) for prompt in prompts]
        self.recorded = max(prompt.recorded_length for prompt in prompts) if needs.question else 1
        self._early_logits: dict[int, torch.Tensor] = {}  # of a row's question, where the prefill covered it
        self._length = 0

    def start(self, answers: Sequence[Sequence[int]]) -> Record:
        """Run the prompts, each followed by its given answer. Padding after an answer cannot reach back into it."""
        if len(self._prompts) > 1:
            self._prefill()
        longest = max(map(len, answers))
        rows = [
            [0] * padding + prompt.ids + list(answer) + [0] * (longest - len(answer))
            for padding, prompt, answer in zip(self.padding, self._prompts, answers, strict=True)
        ]
        return self.extend([row[self._length :] for row in rows], self.recorded + longest)

    def extend(self, tokens: Sequence[Sequence[int]], positions: int = 1) -> Record:
        device = self._model.device
        inputs = {"input_ids": torch.tensor(tokens, device=device), "cache": self._cache, "use_cache": True}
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

    @torch.inference_mode()
    def _prefill(self) -> None:
        """Fill the cache one context at a time: unpadded, so the causal kernel needs no mask."""
        groups = _groups(self._prompts)
        tail = max(self._unshared(group) for group in groups)
        self._length, self.recorded = self.prompt_end - tail, min(self.recorded, tail)
        merged: dict[int, list[torch.Tensor]] = {}
        for group in groups:
            for index, layer in enumerate(self._read_shared(group, tail)):
                parts = [layer.keys, layer.values]
                if index not in merged:
                    merged[index] = [
                        part.new_zeros(len(self._prompts), part.shape[1], self._length, part.shape[3]) for part in parts
                    ]
                for whole, part in zip(merged[index], parts, strict=True):
                    for row in group:
                        if (cached := self._length - self.padding[row]) > 0:
                            whole[row, :, -cached:] = part[0, :, :cached]
        for index in list(merged):
            self._cache.update(*merged.pop(index), index)

    def _unshared(self, group: list[int]) -> int:
        members = [self._prompts[row].ids for row in group]
        return max(max(map(len, members)) - len(os.path.commonprefix(members)), 1)  # noqa: RUF071

    def _read_shared(self, group: list[int], tail: int) -> list[Any]:
        """The cache's layers for all but the last `tail` tokens of the group's longest prompt."""
        prompts = {row: self._prompts[row] for row in group}
        prefix = max((prompt.ids for prompt in prompts.values()), key=len)[:-tail]
        if not prefix:
            return []
        asked = {
            row: range(len(prompt.ids) - prompt.recorded_length, len(prompt.ids) - tail)
            for row, prompt in prompts.items()
            if self._needs.question and prompt.recorded_length > tail
        }
        first = min((positions.start for positions in asked.values()), default=len(prefix) - 1)
        deepest = len(self._model.layers) - 1 if self._needs.logits else max(self._needs.state_layers)
        cache: Any = DynamicCache()
        inputs = {"input_ids": torch.tensor([prefix], device=self._model.device), "cache": cache, "use_cache": True}
        logits = record_pass(self._model, inputs, Needs((deepest,), logits=bool(asked)), len(prefix) - first).logits
        if logits is not None:
            self._early_logits |= {row: logits[0, at.start - first : at.stop - first] for row, at in asked.items()}
        return cache.layers
