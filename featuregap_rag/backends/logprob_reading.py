"""From a writer's own token log-probabilities to a reading, with no model."""

import codecs
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np

from ..engine.task import EMPTY, Result, Task
from ..signals.trace import Trace
from ..text.logprobs import TokenLogprob
from ..text.prompt import Prompt
from ..text.words import Span
from .interpretation import with_reading

_MAX_CHARS = 2_000_000
_LEAST_COVERED = 0.8  # of the answer's characters
_MOST_CHARS_TO_ALIGN = 10_000  # aligning takes their square
_ABSENT = (
    "the answer came without log-probabilities; ask the writer for them with logprobs=True "
    "(OpenAI, vLLM, llama.cpp and Ollama all call the setting so), and pass them as `logprobs`"
)


def read_logprobs(task: Task) -> Result:
    prompt, answer = task.prompt, task.answer
    assert isinstance(prompt, Prompt)
    if answer is None:
        return Result("", "error", "a scorer from log-probabilities has no model to write with; use `score`")
    if not prompt.context:
        return Result(answer, "no_context", "the context is empty")
    if not prompt.question:
        return Result(answer, "error", "the question is empty")
    if not answer.strip():
        return Result(answer, "empty_answer", EMPTY)
    if (size := len(prompt.question) + len(prompt.context) + len(answer)) > _MAX_CHARS:
        return Result(answer, "too_long", f"{size:,} characters are past the limit of {_MAX_CHARS:,}")
    if not task.logprobs:
        return Result(answer, "error", _ABSENT)
    spans, log_p = _aligned(task.logprobs, answer)
    if sum(len(answer[start:end].strip()) for start, end in set(spans)) < _LEAST_COVERED * len("".join(answer.split())):
        return Result(answer, "error", "the tokens of `logprobs` do not spell this answer")
    # Of what `trace.TOKEN_MEASURES` lists, a server is sure to give the first only.
    statistics = np.zeros((len(spans) + 1, 5), np.float32)
    statistics[:-1, [0, 2, 3]] = np.minimum(log_p, 0)[:, None]
    states = np.zeros((0, len(statistics), 0), np.float32)
    trace = Trace(prompt.meaning, prompt.context, answer, spans, 0, (), states, statistics, None, [], None)
    return with_reading(replace(task, answer=None), Result(answer, "scored", trace=trace))


def _aligned(tokens: Sequence[TokenLogprob], answer: str) -> tuple[list[Span], list[float]]:
    """Each token's span in the answer. The tokens may also spell reasoning, or the JSON that the answer came out of."""
    decoder, spelled, spans = codecs.getincrementaldecoder("utf-8")("replace"), "", []
    for token in tokens:
        piece = decoder.decode(bytes(each & 255 for each in token.bytes)) if token.bytes else token.token
        spans.append((len(spelled), len(spelled) + max(len(piece), bool(token.bytes))))
        spelled += piece
    if (at := spelled.rfind(bare := answer.strip())) >= 0:
        blocks = [(at, answer.index(bare), len(bare))]
    else:
        skipped = max(len(spelled) - _MOST_CHARS_TO_ALIGN, 0)
        matcher = SequenceMatcher(None, spelled[skipped:], answer[:_MOST_CHARS_TO_ALIGN], len(answer) > 1000)
        blocks = [(skipped + there, here, size) for there, here, size in matcher.get_matching_blocks() if size > 2]
    places = {there + step: here + step for there, here, size in blocks for step in range(size)}
    inside = ([places[at] for at in range(start, end) if at in places] for start, end in spans)
    kept = [((each[0], each[-1] + 1), token.logprob) for each, token in zip(inside, tokens, strict=True) if each]
    return [span for span, _ in kept], [logprob for _, logprob in kept]
