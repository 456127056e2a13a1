"""The two ways to read an answer: while the model writes it, and in one pass over a given text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from ..sampling import DEFAULT_MAX_NEW_TOKENS, Sampling
from ..signals.trace import Needs, Trace
from ..text.words import Span
from .attention import attention_regions, summarise_attention
from .batch import Batch
from .encoding import Encoded, Transcript
from .model import LanguageModel
from .record import Keys, Record
from .task import EMPTY, Result

_LOGIT_ROWS_AT_ONCE = 64


@dataclass
class _Tape:
    """One row's slices of the passes so far, from the last prompt token on."""

    encoded: Encoded
    depth: int
    question_statistics: torch.Tensor | None
    states: dict[int, list[torch.Tensor]] = field(default_factory=dict)
    queries: dict[int, list[torch.Tensor]] = field(default_factory=dict)
    statistics: list[torch.Tensor] = field(default_factory=list)

    def add(self, record: Record, row: int, positions: slice) -> None:
        for layer, states in record.states.items():
            self.states.setdefault(layer, []).append(states[row, positions])
        for layer, queries in record.queries.items():
            self.queries.setdefault(layer, []).append(queries[row, :, positions])

    def finish(self, answer: str, spans: Sequence[Span], keys: dict[int, Keys], row: int, padding: int) -> Trace:
        encoded, rows = self.encoded, len(spans) + 1
        assert encoded.prompt is not None
        device = next(iter(self.states.values()))[0].device
        length = len(encoded.ids) + len(spans)
        regions = attention_regions(encoded, length, device)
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
        skipped = encoded.recorded_question.start - encoded.question.start
        return Trace(
            question=encoded.prompt.question,
            context=encoded.prompt.context,
            answer=answer,
            spans=list(spans),
            depth=self.depth,
            layers=tuple(self.states),
            states=torch.stack([torch.cat(pieces)[:rows].to(device) for pieces in self.states.values()]),
            statistics=torch.cat(self.statistics)[:rows].cpu().numpy() if self.statistics else None,
            attention=torch.cat(attention).cpu().numpy() if attention else None,
            question_spans=[] if asked is None else list(encoded.question_spans[skipped:]),
            question_statistics=None if asked is None else asked.cpu().numpy(),
        )


def _new_tapes(model: LanguageModel, prompts: Sequence[Encoded], batch: Batch, record: Record) -> list[_Tape]:
    tapes, asked = [], {}
    for row, prompt in enumerate(prompts):
        logits, question = batch.question_logits(record, row), prompt.recorded_question
        key = question, tuple(prompt.ids)  # answers to one question share its statistics
        if logits is not None and key not in asked:
            asked[key] = _statistics(model, logits, prompt.ids[question.start : question.stop])
        tapes.append(_Tape(prompt, len(model.layers), asked.get(key)))
    return tapes


def _statistics(model: LanguageModel, logits: torch.Tensor, tokens: Sequence[int]) -> torch.Tensor:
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
            tape.statistics.append(_statistics(model, record.logits[row, positions], [*ids, 0]))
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
        statistics = _statistics(model, logits, tokens)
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
