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
from .runs import STATISTICS, UNCHOSEN, Activations, DecodeRun, RecordedToken, Run, SoloRun, Step, select_rows
from .scheduling.cache import Node, Prefix
from .scheduling.calls import Job
from .task import Result
from .trace_builder import TraceBuilder
from .writing.generation import Generation, most_tokens


def reread(model: LanguageModel, prompt: Encoded, answer: str, needs: Needs) -> Job[Trace]:
    """Read a given answer after the prompt, and return its trace."""
    ids, spans = model.encoder.answer(prompt, answer)
    steps = _steps(prompt, [*ids, 0], needs)  # any token will do as the one after the last
    run = yield from read_steps(model, steps, depth_of(model, needs), model.shares_passes(len(steps)))
    builder = _start_trace(model, prompt, needs, run.activations_until(len(steps)))
    return builder.finish(answer, spans, run)


def read_ahead(model: LanguageModel, prompt: Encoded, answer: str, needs: Needs) -> Job[Node | None]:
    """Cache what a reread of any answer that begins so will need. Return the node at which that ends."""
    ids = model.encoder.answer(prompt, answer)[0] if answer else []
    return read_steps_ahead(model, _steps(prompt, ids, needs), depth_of(model, needs))


def write(
    model: LanguageModel, prompt: Encoded, sampling: Sampling, needs: Needs, show: Callable[[str], None]
) -> Job[Result]:
    """Have the model write a reply, and return it with its trace. `show` gets each piece that can be shown."""
    needs = replace(needs, logits=True)
    is_shared = model.shares_passes(len(prompt.ids) + most_tokens(sampling))
    run = yield from read_steps(model, _steps(prompt, [UNCHOSEN], needs), depth_of(model, needs), is_shared)
    builder = _start_trace(model, prompt, needs, run.activations_until(run.end))
    generation = Generation(model, builder, sampling)
    row = builder.rows.pop()  # it goes back once its next token is chosen
    sequence = list(prompt.ids)
    while True:
        assert run.logits is not None
        chosen = run.likeliest_token if generation.is_greedy else generation.choose(run.logits)
        token = generation.steer(chosen)
        if token != run.likeliest_token:
            row = _with_chosen_token(row, run.logits, token, run.likeliest_token)
        builder.rows.append(row)
        piece = generation.advance()
        if piece:
            show(piece)
        if generation.is_finished:
            break
        run = _next_run(model, run, sequence, RecordedToken(token, UNCHOSEN, needs))
        yield run
        row = run.activations
        sequence.append(token)

    held_back, result = generation.finish(run)
    if held_back:
        show(held_back)
    if result.status == "scored" and prompt.prompt and not result.trace:
        # Text that follows a tool call does not lie at the answer's positions, so it is reread.
        answered = model.encoder.prompt(prompt.prompt, prompt.tools, answered=True)
        trace = yield from reread(model, answered, result.answer, needs)
        return replace(result, trace=trace)
    return result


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


def depth_of(model: LanguageModel, needs: Needs) -> int:
    """Return how many layers a pass must run."""
    if needs.logits:
        return len(model.layers)
    return max(needs.state_layers) + 1


def _steps(prompt: Encoded, answer_ids: list[int], needs: Needs) -> list[Step]:
    """Return the steps up to the one that predicts the last of `answer_ids`.

    Those that predict the answer's tokens are recorded, and, if `needs` asks for it, those that predict the question's.
    """
    ids = prompt.ids + answer_ids
    predicted = list(range(len(prompt.ids), len(ids)))
    if needs.question:
        predicted = [*prompt.recorded_question, *predicted]
    steps: list[Step] = list(ids[:-1])
    for position in predicted:
        next_token = ids[position] if needs.logits else 0
        steps[position - 1] = RecordedToken(ids[position - 1], next_token, needs)
    return steps


def _next_run(model: LanguageModel, previous: Run, sequence: list[int], step: RecordedToken) -> Run:
    """Return the run that reads a newly written token. `sequence` holds all tokens before it."""
    if not isinstance(previous, SoloRun):
        return DecodeRun(step, previous)
    # At LongRoPE's switch, the cached keys have the angles for short texts, so the whole sequence is read again.
    if previous.cache is None or previous.end == model.rope_switch:
        return SoloRun([*sequence, step], 0, previous.depth, own_cache(model.config))
    return SoloRun([step], previous.end, previous.depth, previous.cache)


def _start_trace(model: LanguageModel, prompt: Encoded, needs: Needs, activations: Activations) -> TraceBuilder:
    """Return a builder that holds the activations, with the question's rows apart from the answer's."""
    question_rows = len(prompt.recorded_question) if needs.question else 0
    question_statistics = activations[STATISTICS][:question_rows] if question_rows else None
    answer_rows = select_rows(activations, slice(question_rows, None))
    return TraceBuilder(prompt, len(model.layers), question_statistics, [answer_rows])


def _with_chosen_token(row: Activations, logits: torch.Tensor, token: int, likeliest: int) -> Activations:
    """Return the row with the log-probability of `token`. The pass recorded that of the likeliest one."""
    statistics = row[STATISTICS].clone()
    log_p = statistics[:, 0]
    log_p.add_(logits[token].float() - logits[likeliest].float())
    log_p.clamp_(min=LEAST_LOG_P)
    return row | {STATISTICS: statistics}
