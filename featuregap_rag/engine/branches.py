"""Rereads several answers to one context as a tree: whatever they share is read once, and nothing is padded."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from transformers import DynamicCache

from ..signals.trace import Needs, Trace
from .encoding import Encoded
from .model import LanguageModel
from .record import Record
from .recorder import record_pass
from .tape import Tape, token_statistics


class _Tree:
    """Rows of tokens as one sequence, in which each token sees only those before it in its own rows."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[int, int], int] = {}  # by parent and token
        self.paths: dict[int, list[int]] = {}  # by row

    def add(self, row: int, tokens: Sequence[int]) -> None:
        path = [-1]
        for token in tokens:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.paths[row] = path[1:]

    def inputs(self, trunk: int, model: LanguageModel) -> dict[str, Any]:
        size = len(self.nodes)
        sees = torch.eye(size, dtype=torch.bool)
        for (parent, _), node in self.nodes.items():
            if parent >= 0:
                sees[node] |= sees[parent]
        mask = torch.zeros(size, trunk + size, dtype=model.module.dtype)
        mask[:, trunk:].masked_fill_(~sees, torch.finfo(mask.dtype).min)
        inputs = {
            "input_ids": torch.tensor([token for _, token in self.nodes]),
            "position_ids": trunk - 1 + sees.sum(1),
            "attention_mask": mask[None],
        }
        return {name: value[None].to(model.device) for name, value in inputs.items()}


@torch.inference_mode()
def reread_branches(
    model: LanguageModel, prompts: Sequence[Encoded], answers: Sequence[str], needs: Needs
) -> list[Trace]:
    tokenised = [model.encoder.answer(prompt, answer) for prompt, answer in zip(prompts, answers, strict=True)]
    rows = [prompt.ids + ids for prompt, (ids, _) in zip(prompts, tokenised, strict=True)]
    unrecorded = (len(prompt.ids) - (prompt.recorded_length if needs.question else 1) for prompt in prompts)
    trunk = min(len(os.path.commonprefix(rows)), *unrecorded)  # noqa: RUF071
    shared = {"cache": DynamicCache(), "use_cache": True}
    if trunk:
        deepest = len(model.layers) - 1 if needs.logits else max(needs.state_layers)
        opening = torch.tensor([rows[0][:trunk]], device=model.device)
        record_pass(model, {"input_ids": opening, **shared}, Needs((deepest,), logits=False), 1)
    traces: dict[int, Trace] = {}
    for tree in _trees([row[trunk:] for row in rows], 256 if model.device.type == "cpu" else 2048):
        record = record_pass(model, tree.inputs(trunk, model) | shared, needs, len(tree.nodes))
        asked: dict[tuple[int, ...], torch.Tensor | None] = {}
        for row, path in tree.paths.items():
            prompt, (ids, spans), nodes = prompts[row], tokenised[row], [*range(-trunk, 0), *path]
            if (key := tuple(prompt.ids)) not in asked:
                asked[key] = _question_statistics(model, record, prompt, nodes)
            tape, positions = Tape(prompt, len(model.layers), asked[key]), nodes[len(prompt.ids) - 1 :]
            tape.add(record, 0, positions)
            if record.logits is not None:
                tape.statistics.append(token_statistics(model, record.logits[0, positions], [*ids, 0]))
            seen = [trunk + node for node in nodes]
            keys = {layer: replace(each, tensor=each.tensor[:, :, seen]) for layer, each in record.keys.items()}
            traces[row] = tape.finish(answers[row], spans, keys, 0, 0)
        shared["cache"].crop(-len(tree.nodes))  # type: ignore[attr-defined]
    return [traces[row] for row in range(len(rows))]


def _trees(rows: Sequence[list[int]], size: int) -> Iterator[_Tree]:
    """Attention within a tree costs the square of its size, so a full one is closed."""
    tree = _Tree()
    for row in sorted(range(len(rows)), key=rows.__getitem__):
        if len(tree.nodes) >= size:
            yield tree
            tree = _Tree()
        tree.add(row, rows[row])
    yield tree


def _question_statistics(
    model: LanguageModel, record: Record, prompt: Encoded, nodes: list[int]
) -> torch.Tensor | None:
    if not (record.needs.question and (question := prompt.recorded_question)) or record.logits is None:
        return None
    logits = record.logits[0, nodes[question.start - 1 : question.stop - 1]]
    return token_statistics(model, logits, prompt.ids[question.start : question.stop])
