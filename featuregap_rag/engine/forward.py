"""One forward pass over runs that lie end to end in a single row, with no padding. It keeps only what is recorded."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple

import torch

from ..signals.trace import Needs
from .architecture import main_stream
from .model import LanguageModel, evaluating
from .pass_state import CURRENT_PASS, EnoughLayers, PassState
from .runs import STATISTICS, UNCHOSEN, RecordedToken, Run, SoloRun, Step

_LOGIT_ROWS_AT_ONCE = {"cpu": 2}  # which stay in the processor's cache
_LOGIT_ROWS_AT_ONCE_ELSEWHERE = 64
LEAST_LOG_P = -80.0


class _Tensors(NamedTuple):
    """A pass's whole numbers, on the model's device."""

    ids: torch.Tensor
    positions: torch.Tensor  # each token's, in its own sequence
    recorded: torch.Tensor  # the places of the recorded tokens in the pass
    next_tokens: torch.Tensor  # one for each recorded token
    end_ids: torch.Tensor


@torch.inference_mode()
def forward_pass(model: LanguageModel, runs: Sequence[Run], between_layers: Callable[[], None]) -> None:
    """Read the runs, and fill each with what was recorded for it.

    Hooks live for this call only, so nothing is left on the model. `between_layers` may run passes of its own.
    """
    steps = [step for run in runs for step in run.steps]
    recorded = {place: step for place, step in enumerate(steps) if isinstance(step, RecordedToken)}
    tensors = _to_device(model, runs, steps, recorded)
    solo = runs[0] if isinstance(runs[0], SoloRun) else None
    state = PassState(
        runs,
        is_solo=solo is not None,
        depth=max(run.depth for run in runs),
        windows=model.windows,
        needs=Needs.union(list({step.needs for step in recorded.values()})),
        recorded=tensors.recorded,
    )

    inputs: dict[str, Any] = {"input_ids": tensors.ids[None], "use_cache": False}
    if not solo:
        inputs["position_ids"] = tensors.positions[None]
        # Given a mask, Transformers does not search the positions for packed sequences.
        inputs["attention_mask"] = torch.ones_like(tensors.ids[None])
    elif any(step.next_token == UNCHOSEN for step in recorded.values()):
        inputs["cache"] = solo.cache
        inputs["use_cache"] = True
    can_select_logits = "logits_to_keep" in model.forward_arguments
    if can_select_logits:
        inputs["logits_to_keep"] = tensors.recorded

    logits = None
    with ExitStack() as stack, suppress(EnoughLayers):
        stack.callback(CURRENT_PASS.reset, CURRENT_PASS.set(state))
        _switch_adapters_on(model, state, recorded, stack)
        _add_layer_hooks(model, state, between_layers, stack)
        module = model.solo_module if solo else model.twin
        if module is model.module:
            stack.enter_context(evaluating(module))
        output = module(**inputs)
        logits = output.logits[0] if can_select_logits else output.logits[0, tensors.recorded]
        if solo:
            solo.cache = output.get("cache")
    _fill_runs(state, logits, tensors)


def _to_device(
    model: LanguageModel, runs: Sequence[Run], steps: list[Step], recorded: dict[int, RecordedToken]
) -> _Tensors:
    """Return the pass's whole numbers as tensors. They go to the device in one copy."""
    ids = [step.token if isinstance(step, RecordedToken) else step for step in steps]
    positions = [position for run in runs for position in range(run.start, run.end)]
    next_tokens = [step.next_token for step in recorded.values()]
    end_ids = model.end_ids or [0]
    joined = torch.tensor([*ids, *positions, *recorded, *next_tokens, *end_ids], device=model.device)
    return _Tensors(*joined.split([len(ids), len(positions), len(recorded), len(next_tokens), len(end_ids)]))


def _switch_adapters_on(
    model: LanguageModel, state: PassState, recorded: dict[int, RecordedToken], stack: ExitStack
) -> None:
    """Switch each checker's adapter on for its own tokens, until `stack` closes."""
    checkers = {step.needs.checker for step in recorded.values()} - {None}
    for checker in checkers:
        rows = torch.tensor([place for place, step in recorded.items() if step.needs.checker is checker])
        model.adapter_of(checker).switch_on(rows, state.is_current, stack)


def _add_layer_hooks(
    model: LanguageModel, state: PassState, between_layers: Callable[[], None], stack: ExitStack
) -> None:
    """Add hooks that record states and end the pass after its last needed layer, until `stack` closes."""
    needs = state.needs
    last_layer = state.depth - 1

    def before_layer(index: int, _module: Any, _inputs: Any) -> None:
        if state.is_current():
            state.layer = index
            between_layers()

    def after_layer(index: int, _module: Any, _inputs: Any, output: Any) -> None:
        if not state.is_current():
            return
        if index in needs.state_layers:
            hidden = output[0] if isinstance(output, tuple) else output
            hidden = main_stream(hidden, model.config)
            state.activations["states", index] = hidden[0, state.recorded.to(hidden.device)]
        if index == last_layer and not needs.logits:
            raise EnoughLayers

    for index, layer in enumerate(model.layers):
        stack.enter_context(layer.register_forward_pre_hook(partial(before_layer, index)))
        if index in needs.state_layers or index == last_layer:
            stack.enter_context(layer.register_forward_hook(partial(after_layer, index)))


def _fill_runs(state: PassState, logits: torch.Tensor | None, tensors: _Tensors) -> None:
    """Give each run its rows of what the pass recorded, and mark it as read."""
    likeliest_tokens: list[int] = []
    if logits is not None:
        next_tokens = tensors.next_tokens.to(logits.device)
        statistics, likeliest = _statistics(logits, next_tokens, tensors.end_ids.to(logits.device))
        state.activations[STATISTICS] = statistics
        likeliest_tokens = likeliest.tolist()  # the pass's one wait for the device
    end = 0
    for run in state.runs:
        start = end
        end += len(run.recorded)
        if run.recorded:
            last = run.steps[run.recorded[-1]]
            assert isinstance(last, RecordedToken)
            _fill_activations(run, state, last.needs, slice(start, end))
            if logits is not None and last.next_token == UNCHOSEN:
                run.logits = logits[end - 1]
                run.likeliest_token = likeliest_tokens[end - 1]
        run.is_read = True


def _fill_activations(run: Run, state: PassState, needs: Needs, rows: slice) -> None:
    """Give the run only what it asked for; the pass may have recorded more for its other runs."""
    specs = {layer: spec for layer, spec in state.attention_specs.items() if layer in needs.attention_layers}
    names = [("states", layer) for layer in needs.state_layers]
    if needs.logits:
        names.append(STATISTICS)
    names += [("queries", layer) for layer in specs]
    run.attention_specs = specs
    run.activations = {name: state.activations[name][rows] for name in names}


def _statistics(
    logits: torch.Tensor, next_tokens: torch.Tensor, end_ids: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each row's `trace.TOKEN_MEASURES`, and its likeliest token, which stands in for an unchosen one."""
    size = _LOGIT_ROWS_AT_ONCE.get(logits.device.type, _LOGIT_ROWS_AT_ONCE_ELSEWHERE)
    measures = []
    likeliest_tokens = []
    for block, tokens in zip(logits.split(size), next_tokens[:, None].split(size), strict=True):
        log_p = block.log_softmax(-1, dtype=torch.float32).clamp_(min=LEAST_LOG_P)
        best_log_p, likeliest = log_p.max(-1, keepdim=True)
        token_log_p = log_p.gather(1, likeliest.where(tokens == UNCHOSEN, tokens))
        end_log_p = log_p[:, end_ids].logsumexp(1, keepdim=True)
        entropy = -log_p.exp().mul_(log_p).sum(1, keepdim=True)
        second_log_p = log_p.scatter_(1, likeliest, LEAST_LOG_P).amax(1, keepdim=True)  # last, as it changes log_p
        measures.append(torch.cat([token_log_p, entropy, best_log_p, second_log_p, end_log_p], 1))
        likeliest_tokens.append(likeliest[:, 0])
    return torch.cat(measures), torch.cat(likeliest_tokens)
