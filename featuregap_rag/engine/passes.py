"""The two ways to read an answer: while the model writes it, and in one pass over a given text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from ..sampling import DEFAULT_MAX_NEW_TOKENS, Sampling
from ..signals.trace import Needs, Trace
from .batch import Batch
from .encoding import Encoded, Transcript
from .model import LanguageModel
from .record import Record
from .tape import Tape, token_statistics
from .task import EMPTY, Result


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
    transcripts = [Transcript(model.encoder, sampling.stop) for _ in prompts]
    randomness = [_random_source(sampling) for _ in prompts]  # one a row, so that its neighbours cannot change it
    live = list(range(len(prompts)))
    record = batch.start([[] for _ in prompts])
    tapes = _new_tapes(model, prompts, batch, record)
    written = 0
    while True:
        assert record.logits is not None
        logits = record.logits[:, -1]
        tokens = _choose(logits, sampling, [randomness[index] for index in live])
        statistics = token_statistics(model, logits, tokens)
        going = []
        for row, index in enumerate(live):
            tape, transcript = tapes[index], transcripts[index]
            tape.add(record, row, slice(-1, None))
            tape.statistics.append(statistics[row : row + 1])
            ended = tokens[row] in model.end_ids
            full = written >= min(
                sampling.max_new_tokens or DEFAULT_MAX_NEW_TOKENS, model.window - len(tape.encoded.ids)
            )
            if not (ended or full):
                transcript.add(tokens[row])
            # A stop string can begin inside a token that is kept, and the position after that token is read too.
            finished = ended or full or (transcript.stopped and len(transcript.spans) <= written)
            if piece := transcript.fresh_text(finished):
                yield index, piece
            if not finished:
                going.append(row)
                continue
            text, trace = transcript.text.rstrip(), None
            if text and tape.encoded.prompt:
                spans = [span for span in transcript.spans if span[0] < len(text)]
                trace = tape.finish(text, spans, record.keys, row, batch.padding[row])
            result = Result(
                text, "scored", None, not (ended or transcript.stopped), len(tape.encoded.ids), written, trace
            )
            yield index, result if text else replace(result, status="empty_answer", detail=EMPTY)
        if not going:
            return
        del record, logits  # its keys would otherwise outlive the cache's copy
        if len(going) < len(live):
            going = batch.keep(going)
        live, written = [live[row] for row in going], written + 1
        record = batch.extend([[tokens[row]] for row in going])


def _random_source(sampling: Sampling) -> torch.Generator | None:
    return None if sampling.seed is None else torch.Generator().manual_seed(sampling.seed)


def _choose(logits: torch.Tensor, sampling: Sampling, randomness: Sequence[torch.Generator | None]) -> list[int]:
    if not sampling.temperature:
        return logits.argmax(-1).tolist()
    filters: list = [TemperatureLogitsWarper(float(sampling.temperature))]
    filters += [TopKLogitsWarper(sampling.top_k)] if sampling.top_k else []
    filters += [TopPLogitsWarper(sampling.top_p)] if sampling.top_p < 1 else []
    scores = logits.float()
    for narrow in filters:
        scores = narrow(None, scores)
    chances = scores.softmax(-1).cpu()
    return [int(row.multinomial(1, generator=source)) for row, source in zip(chances, randomness, strict=True)]
