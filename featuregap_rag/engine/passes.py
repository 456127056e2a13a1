"""The two ways to read an answer: while the model writes it, and in a pass over a given text."""

from collections.abc import Callable
from dataclasses import replace

import torch

from ..sampling import Sampling
from ..signals.trace import Needs, Trace
from .architecture import own_cache
from .encoding import Encoded
from .forward import LEAST_LOG_P
from .model import LanguageModel
from .runs import OPEN, STATISTICS, Activations, DecodeRun, RecordedToken, Run, SoloRun, Step, rows_of
from .scheduling.cache import Node, Prefix
from .scheduling.calls import Job
from .task import Result
from .trace_builder import TraceBuilder
from .writing.generation import Generation, most_tokens


def reread(model: LanguageModel, prompt: Encoded, answer: str, needs: Needs) -> Job[Trace]:
    ids, spans = model.encoder.answer(prompt, answer)
    steps = _steps(prompt, [*ids, 0], needs)
    run = yield from read_steps(model, steps, depth_of(model, needs), model.shares_passes(len(steps)))
    return _tape(model, prompt, needs, run.notes_until(len(steps))).finish(answer, spans, run)


def read_ahead(model: LanguageModel, prompt: Encoded, answer: str, needs: Needs) -> Job[Node | None]:
    """Whatever a reread of any answer that begins so will need. Gives the cache's node at which that ends."""
    steps = _steps(prompt, model.encoder.answer(prompt, answer)[0] if answer else [], needs)
    return read_steps_ahead(model, steps, depth_of(model, needs))


def write(
    model: LanguageModel, prompt: Encoded, sampling: Sampling, needs: Needs, show: Callable[[str], None]
) -> Job[Result]:
    needs = replace(needs, logits=True)
    is_shared = model.shares_passes(len(prompt.ids) + most_tokens(sampling))
    run = yield from read_steps(model, _steps(prompt, [OPEN], needs), depth_of(model, needs), is_shared)
    tape = _tape(model, prompt, needs, run.notes_until(run.end))
    writing, notes, tokens = Generation(model, tape, sampling), tape.rows.pop(), list(prompt.ids)
    while True:
        assert run.logits is not None
        token = writing.steer(run.likeliest if writing.is_greedy else writing.choose(run.logits))
        tape.rows.append(notes if token == run.likeliest else _having_chosen(notes, run.logits, token, run.likeliest))
        if piece := writing.advance():
            show(piece)
        if writing.is_finished:
            break
        step = RecordedToken(token, OPEN, needs)
        if not isinstance(run, SoloRun):
            run = DecodeRun(step, run)
        elif run.cache is None or run.end == model.rope_switch:  # there, cached keys have the angles for short texts
            run = SoloRun([*tokens, step], 0, run.depth, own_cache(model.config))
        else:
            run = SoloRun([step], run.end, run.depth, run.cache)
        yield run
        notes = run.notes
        tokens.append(token)
    piece, result = writing.finish(run)
    if piece:
        show(piece)
    if result.status == "scored" and prompt.prompt and not result.trace:
        # Text that follows a tool call does not lie at the answer's positions.
        answered = model.encoder.prompt(prompt.prompt, prompt.tools, answered=True)
        return replace(result, trace=(yield from reread(model, answered, result.answer, needs)))
    return result


def _steps(prompt: Encoded, following: list[int], needs: Needs) -> list[Step]:
    """Up to the position that predicts the last of `following`. Those that predict them or the question are marked."""
    ids = prompt.ids + following
    steps: list[Step] = list(ids[:-1])
    for at in (*(prompt.recorded_question if needs.question else ()), *range(len(prompt.ids), len(ids))):
        steps[at - 1] = RecordedToken(ids[at - 1], ids[at] if needs.logits else 0, needs)
    return steps


def read_steps(model: LanguageModel, steps: list[Step], depth: int, is_shared: bool) -> Job[Run]:
    """Take the steps through `depth` layers, and return the run that holds the last of them."""
    if not is_shared:
        run = SoloRun(steps, 0, depth, own_cache(model.config))
        yield run
        return run
    prefix = Prefix(steps, depth)
    yield prefix
    assert prefix.node is not None
    return prefix.node


def read_steps_ahead(model: LanguageModel, steps: list[Step], depth: int) -> Job[Node | None]:
    """Put the steps into the cache, and return the node at which they end; None if they cannot be cached."""
    if not model.shares_passes(len(steps) + 1):
        return None
    prefix = Prefix(steps, depth)
    yield prefix
    return prefix.node


def _tape(model: LanguageModel, prompt: Encoded, needs: Needs, notes: Activations) -> TraceBuilder:
    asked = len(prompt.recorded_question) if needs.question else 0
    return TraceBuilder(
        prompt, len(model.layers), notes[STATISTICS][:asked] if asked else None, [rows_of(notes, slice(asked, None))]
    )


def depth_of(model: LanguageModel, needs: Needs) -> int:
    """Return how many layers a pass must run."""
    return len(model.layers) if needs.logits else max(needs.state_layers) + 1


def _having_chosen(notes: Activations, logits: torch.Tensor, token: int, likeliest: int) -> Activations:
    """An open mark's statistics are those of the likeliest token."""
    statistics = notes[STATISTICS].clone()
    statistics[:, 0].add_(logits[token].float() - logits[likeliest].float()).clamp_(min=LEAST_LOG_P)
    return notes | {STATISTICS: statistics}
