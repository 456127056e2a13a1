"""One forward pass over runs that lie end to end in a single row, with no padding. It keeps only what is marked."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch

from ..signals.trace import Needs
from .architecture import main_stream
from .model import LanguageModel, evaluating
from .pass_state import CURRENT, EnoughLayers, PassState
from .runs import OPEN, STATISTICS, RecordedToken, Run, SoloRun

_LOGIT_ROWS_AT_ONCE = {"cpu": 2}  # which stay in the processor's cache
_LOGIT_ROWS_AT_ONCE_ELSEWHERE = 64
LEAST_LOG_P = -80.0


@torch.inference_mode()
def record_pass(model: LanguageModel, runs: Sequence[Run], between_layers: Callable[[], None]) -> None:
    """Hooks live for this call only, so nothing is left on the model. `between_layers` may run passes of its own."""
    steps = [step for run in runs for step in run.steps]
    marks = {at: step for at, step in enumerate(steps) if isinstance(step, RecordedToken)}
    needs = Needs.union(list({mark.needs for mark in marks.values()}))
    tokens = [step.token if isinstance(step, RecordedToken) else step for step in steps]
    positions = [position for run in runs for position in range(run.start, run.end)]
    following = [mark.following for mark in marks.values()]
    ids, places, marked, picked, ends = torch.tensor(  # in one copy to the device
        [*tokens, *positions, *marks, *following, *(model.end_ids or [0])], device=model.device
    ).split([len(steps), len(steps), len(marks), len(marks), len(model.end_ids) or 1])
    alone = runs[0] if isinstance(runs[0], SoloRun) else None
    record = PassState(runs, bool(alone), max(run.depth for run in runs), model.windows, needs, marked)

    def enter(layer: int, _module: Any, _inputs: Any) -> None:
        if CURRENT.get(None) is record:
            record.layer = layer
            between_layers()

    def keep(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        if CURRENT.get(None) is not record:
            return
        if layer in needs.state_layers:
            states = main_stream(output[0] if isinstance(output, tuple) else output, model.config)
            record.notes["states", layer] = states[0, marked.to(states.device)]
        if layer == record.depth - 1 and not needs.logits:
            raise EnoughLayers

    inputs: dict[str, Any] = {"input_ids": ids[None], "use_cache": False}
    if not alone:  # given a mask, Transformers does not search the positions for packed sequences
        inputs |= {"position_ids": places[None], "attention_mask": torch.ones_like(ids[None])}
    elif OPEN in following:
        inputs |= {"cache": alone.cache, "use_cache": True}
    if keeps_some := "logits_to_keep" in model.arguments:
        inputs["logits_to_keep"] = marked
    logits = None
    with ExitStack() as stack, suppress(EnoughLayers):
        stack.callback(CURRENT.reset, CURRENT.set(record))
        for checker in {mark.needs.checker for mark in marks.values()} - {None}:
            rows = torch.tensor([place for place, mark in marks.items() if mark.needs.checker is checker])
            model.adapter_of(checker).switch_on(rows, lambda: CURRENT.get(None) is record, stack)
        for index, layer in enumerate(model.layers):
            stack.enter_context(layer.register_forward_pre_hook(partial(enter, index)))
            if index in needs.state_layers or index == record.depth - 1:
                stack.enter_context(layer.register_forward_hook(partial(keep, index)))
        module = model.module_alone if alone else model.twin
        if module is model.module:
            stack.enter_context(evaluating(module))
        output = module(**inputs)
        logits = output.logits[0] if keeps_some else output.logits[0, marked]
        if alone:
            alone.cache = output.get("cache")
    _hand_out(record, logits, picked, ends)


def _hand_out(record: PassState, logits: torch.Tensor | None, picked: torch.Tensor, ends: torch.Tensor) -> None:
    likeliest: list[int] = []
    if logits is not None:
        record.notes[STATISTICS], best = _statistics(logits, picked.to(logits.device), ends.to(logits.device))
        likeliest = best.tolist()  # the pass's one wait for the device
    row = 0
    for run in record.runs:
        rows, row = slice(row, row + len(run.marked)), row + len(run.marked)
        if run.marked:
            mark = run.steps[run.marked[-1]]
            assert isinstance(mark, RecordedToken)
            names = [("states", layer) for layer in mark.needs.state_layers] + [STATISTICS] * mark.needs.logits
            run.looks = {layer: look for layer, look in record.looks.items() if layer in mark.needs.attention_layers}
            names += [("queries", layer) for layer in run.looks]
            run.notes = {name: record.notes[name][rows] for name in names}
            if logits is not None and mark.following == OPEN:
                run.logits, run.likeliest = logits[row - 1], likeliest[row - 1]
        run.is_read = True


def _statistics(logits: torch.Tensor, picked: torch.Tensor, ends: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`trace.TOKEN_MEASURES` from the raw logits, and the likeliest tokens, which stand in for the open ones."""
    size = _LOGIT_ROWS_AT_ONCE.get(logits.device.type, _LOGIT_ROWS_AT_ONCE_ELSEWHERE)
    rows, likeliest = [], []
    for chunk, tokens in zip(logits.split(size), picked[:, None].split(size), strict=True):
        log_p = chunk.log_softmax(-1, dtype=torch.float32).clamp_(min=LEAST_LOG_P)
        best, top = log_p.max(-1, keepdim=True)
        own, ending = log_p.gather(1, top.where(tokens == OPEN, tokens)), log_p[:, ends].logsumexp(1, keepdim=True)
        entropy = -log_p.exp().mul_(log_p).sum(1, keepdim=True)
        second = log_p.scatter_(1, top, LEAST_LOG_P).amax(1, keepdim=True)
        rows.append(torch.cat([own, entropy, best, second, ending], 1))
        likeliest.append(top[:, 0])
    return torch.cat(rows), torch.cat(likeliest)
