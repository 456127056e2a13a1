"""From a writer's own token log-probabilities to a reading, with no model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..engine.task import EMPTY, NO_CONTEXT, Result, Task
from ..signals.trace import TOKEN_MEASURES, Trace
from ..text.alignment import aligned
from ..text.exact.guesses import guessed_words
from ..text.logprobs import TokenLogprob
from ..text.prompts.prompt import Prompt
from ..text.words import Span
from .interpretation import claims_of, with_findings, with_reading

_MAX_CHARS = 2_000_000
_LEAST_COVERED = 0.8  # of the answer's characters
_MOST_SURE_TOKENS = 4  # after the first, that may all be exactly 0.0 by chance
# A server is sure to give the written token's value only. It stands in for the best and the second best too.
_GIVEN_MEASURES = [TOKEN_MEASURES.index(name) for name in ("log_p", "best_log_p", "second_log_p")]
_ABSENT = (
    "the answer came without log-probabilities; ask the writer for them with logprobs=True "
    "(OpenAI, vLLM, llama.cpp and Ollama all call the setting so), and pass them as `logprobs`"
)
_PLACEHOLDERS = (
    "every log-probability after the first is exactly 0.0, which is what llama.cpp gives under speculative decoding; "
    "turn that off, or score with a local model"
)


def read_logprobs(task: Task) -> Result:
    """Return the task's answer with its reading, or with the reason why it has none."""
    prompt = task.prompt
    answer = task.answer
    assert isinstance(prompt, Prompt)
    if answer is None:
        return Result("", "error", "a scorer from log-probabilities has no model to write with; use `score`")
    if not prompt.question:
        return Result(answer, "error", "the question is empty")
    if not answer.strip():
        return Result(answer, "empty_answer", EMPTY)
    size = len(prompt.question) + len(prompt.context) + len(answer)
    if size > _MAX_CHARS:
        return Result(answer, "too_long", f"{size:,} characters are past the limit of {_MAX_CHARS:,}")
    split = claims_of(task, answer)
    if isinstance(split, Result):
        return split
    if not prompt.context:
        return Result(answer, "no_context", NO_CONTEXT)
    if not task.logprobs:
        return Result(answer, "error", _ABSENT)
    if _are_placeholders(task.logprobs):
        return Result(answer, "error", _PLACEHOLDERS)
    spans, logprobs = aligned(task.logprobs, answer)
    if not _cover(spans, answer):
        return Result(answer, "error", "the tokens of `logprobs` do not spell this answer")

    trace = _trace(prompt, answer, spans, logprobs)
    result = with_reading(replace(task, answer=None), Result(answer, "scored", trace=trace), split)
    guesses = guessed_words(split.claims if split else (), prompt.question, prompt.context, spans, logprobs)
    return with_findings(task, result, guesses)


def _are_placeholders(tokens: Sequence[TokenLogprob]) -> bool:
    later = tokens[1:]
    return len(later) > _MOST_SURE_TOKENS and all(token.logprob == 0 for token in later)


def _cover(spans: Sequence[Span], answer: str) -> bool:
    """Tell whether the tokens spell most of the answer and all its digits: another draft may differ in a value."""
    covered = {place for start, end in spans for place in range(start, end)}
    solid = [place for place, character in enumerate(answer) if not character.isspace()]
    missed = [answer[place] for place in solid if place not in covered]
    return len(missed) <= (1 - _LEAST_COVERED) * len(solid) and not any(map(str.isdecimal, missed))


def _trace(prompt: Prompt, answer: str, spans: list[Span], logprobs: Sequence[float]) -> Trace:
    statistics = np.zeros((len(spans) + 1, len(TOKEN_MEASURES)), np.float32)
    statistics[:-1, _GIVEN_MEASURES] = np.minimum(logprobs, 0)[:, None]
    no_states = np.zeros((0, len(statistics), 0), np.float32)
    return Trace(prompt.question, prompt.context, answer, spans, 0, (), no_states, statistics, None, [], None)
