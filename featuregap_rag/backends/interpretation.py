"""From a task's result to its claims and its reading, whatever made the trace."""

from dataclasses import replace

import numpy as np

from ..engine.task import Result, Task
from ..errors import describe
from ..signals.claim_tokens import ClaimTokens
from ..signals.reading import read
from ..text.claims import Claims, split_claims
from ..text.prompt import Prompt

_NOT_FINITE = "the model's states or logits are not finite; try a wider dtype"
_MAX_ANSWER_CHARS = 200_000  # parsing as many takes some seconds


def claims_of(task: Task, answer: str | None) -> Claims | Result | None:
    """The result, if there is nothing to score; None if the task reads the answer whole."""
    assert answer is not None
    if len(answer) > _MAX_ANSWER_CHARS:
        detail = f"the answer's {len(answer):,} characters are past the limit of {_MAX_ANSWER_CHARS:,}"
        return Result(answer, "too_long", detail) if task.reads == "claims" else None
    prompt = task.prompt
    asked = (prompt.question, prompt.context, prompt.ending) if isinstance(prompt, Prompt) else ("",)
    try:
        claims = split_claims(answer, *asked)
    except Exception as error:
        return Result(answer, "error", f"cannot split the answer into claims: {describe(error)}")
    if not (claims.each or claims.is_blank):
        return Result(answer, "refused", "the answer claims nothing")
    if task.reads == "whole":
        return None
    return claims if claims.each else Result(answer, "empty_answer", "the answer is only reasoning or an echoed prompt")


def with_reading(task: Task, result: Result, claims: Claims | None = None) -> Result:
    if task.answer is not None:
        result = replace(result, answer=task.answer)
    elif result.status == "scored":
        if isinstance(found := claims_of(task, result.answer), Result):
            return replace(result, status=found.status, detail=found.detail)
        claims = found
    if (trace := result.trace) is None:
        return result
    try:
        if claims:
            trace = replace(trace, claims=ClaimTokens.of(claims, trace.spans, is_reread=task.answer is not None))
        reading = read(trace, task.sources)
    except Exception as error:
        return replace(result, status="error", detail=describe(error))
    if not all(np.isfinite(value).all() for value in reading.values()):
        return replace(result, status="error", detail=_NOT_FINITE)
    return replace(result, trace=trace, reading=reading)
