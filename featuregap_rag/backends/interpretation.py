"""From a task's result to its claims and its reading, whatever made the trace."""

from dataclasses import replace

import numpy as np

from ..engine.task import CLAIMS_NOTHING, NOT_FINITE, Result, Task
from ..errors import describe
from ..signals.claim_tokens import ClaimTokens
from ..signals.reading import read
from ..text.answers.claims import SplitAnswer, split_claims
from ..text.answers.statements import statements_of
from ..text.prompt import Prompt

_MAX_ANSWER_CHARS = 200_000  # parsing as many takes some seconds


def claims_of(task: Task, answer: str) -> SplitAnswer | Result | None:
    """Return the claims to score; the result, if there is nothing to score; or None if the answer is read whole."""
    if len(answer) > _MAX_ANSWER_CHARS:
        detail = f"the answer's {len(answer):,} characters are past the limit of {_MAX_ANSWER_CHARS:,}"
        return Result(answer, "too_long", detail) if task.reads == "claims" else None
    prompt = task.prompt
    asked = (prompt.question, prompt.context, prompt.ending) if isinstance(prompt, Prompt) else ("",)
    try:
        split = split_claims(answer, *asked)
        scored = split if task.checker else statements_of(split, asked[0])
    except Exception as error:
        return Result(answer, "error", f"cannot split the answer into claims: {describe(error)}")
    if split.claims and not scored.claims:
        return Result(answer, "refused", CLAIMS_NOTHING)
    if task.reads == "whole":
        return None
    if not split.claims:
        return Result(answer, "empty_answer", "the answer is only reasoning or an echoed prompt")
    return scored


def with_reading(task: Task, result: Result, split: SplitAnswer | None) -> Result:
    """Return the result with the task's signals, read from its trace."""
    trace = result.trace
    if trace is None:
        return result
    try:
        if split:
            trace = replace(trace, claims=ClaimTokens.of(split, trace.spans, is_reread=task.answer is not None))
        reading = read(trace, task.sources)
    except Exception as error:
        return replace(result, status="error", detail=describe(error))
    if not all(np.isfinite(value).all() for value in reading.values()):
        return replace(result, status="error", detail=NOT_FINITE)
    return replace(result, trace=trace, reading=reading)
