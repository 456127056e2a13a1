"""The two ways to read an answer: while the model writes it, and in one pass over a given text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from ..sampling import Sampling
from ..signals.trace import Needs, Trace
from .batch import Batch
from .encoding import Encoded
from .model import LanguageModel
from .record import Record
from .tape import Tape, token_statistics
from .task import Result
from .writing import Writing


def _new_tapes(model: LanguageModel, prompts: Sequence[Encoded], batch: Batch, record: Record) -> list[Tape]:
    tapes, asked = [], {}
    for row, prompt in enumerate(prompts):
        logits, question = batch.question_logits(record, row), prompt.recorded_question
        key = question, tuple(prompt.ids)  # answers to one question share its statistics
        if logits is not None and key not in asked:
            asked[key] = token_statistics(model, logits, prompt.ids[question.start : question.stop])
        tapes.append(Tape(prompt, len(model.layers), asked.get(key)))
    return tapes


@torch.inference_mode()
def reread(model: LanguageModel, prompts: Sequence[Encoded], answers: Sequence[str], needs: Needs) -> list[Trace]:
    """Force each answer through its prompt, in one batch."""
    tokenised = [model.encoder.answer(prompt, answer) for prompt, answer in zip(prompts, answers, strict=True)]
    batch = Batch(model, prompts, needs)
    record = batch.start([ids for ids, _ in tokenised])
    tapes, traces = _new_tapes(model, prompts, batch, record), []
    for row, (tape, (ids, spans)) in enumerate(zip(tapes, tokenised, strict=True)):
        positions = slice(batch.recorded - 1, batch.recorded + len(ids))
        tape.add(record, row, positions)
        if record.logits is not None:
            tape.statistics.append(token_statistics(model, record.logits[row, positions], [*ids, 0]))
        traces.append(tape.finish(answers[row], spans, record.keys, row, batch.padding[row]))
    return traces


@torch.inference_mode()
def generate(
    model: LanguageModel, prompts: Sequence[Encoded], sampling: Sampling, needs: Needs
) -> Iterator[tuple[int, str | Result]]:
    """Write an answer to each prompt, in one batch. Yields a row's index with each piece of text, then its result."""
    batch = Batch(model, prompts, replace(needs, logits=True))
    live = list(range(len(prompts)))
    record = batch.start([[] for _ in prompts])
    writings = [Writing(model, tape, sampling) for tape in _new_tapes(model, prompts, batch, record)]
    while True:
        assert record.logits is not None
        logits = record.logits[:, -1]
        writing_now = [writings[index] for index in live]
        tokens = [each.steer(token) for each, token in zip(writing_now, _choose(logits, writing_now), strict=True)]
        statistics = token_statistics(model, logits, tokens)
        going = []
        for row, index in enumerate(live):
            writing = writings[index]
            writing.tape.add(record, row, slice(-1, None))
            writing.tape.statistics.append(statistics[row : row + 1])
            if piece := writing.advance():
                yield index, piece
            if not writing.is_finished:
                going.append(row)
                continue
            piece, result = writing.finish(record.keys, row, batch.padding[row])
            if piece:
                yield index, piece
            yield index, _with_trace(model, prompts[index], result, needs)
        if not going:
            return
        del record, logits  # its keys would otherwise outlive the cache's copy
        if len(going) < len(live):
            going = batch.keep(going)
        live = [live[row] for row in going]
        record = batch.extend([[tokens[row]] for row in going])


def _choose(logits: torch.Tensor, writings: Sequence[Writing]) -> list[int]:
    rows = zip(writings, logits, logits.argmax(-1).tolist(), strict=True)
    return [likeliest if writing.is_greedy else writing.choose(row) for writing, row, likeliest in rows]


def _with_trace(model: LanguageModel, prompt: Encoded, result: Result, needs: Needs) -> Result:
    """Text that follows a tool call does not lie at the answer's positions, so it is reread."""
    if result.status != "scored" or result.trace or not prompt.prompt:
        return result
    answered = model.encoder.prompt(prompt.prompt, prompt.tools, answered=True)
    return replace(result, trace=reread(model, [answered], [result.answer], needs)[0])
