"""From a task's result to its claims and its reading, whatever made the trace."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..engine.task import CLAIMS_NOTHING, NOT_FINITE, Result, Task
from ..errors import describe
from ..signals.claim_tokens import ClaimTokens
from ..signals.exact import all_findings, as_reading
from ..signals.reading import read
from ..text.answers.claims import SplitAnswer, split_claims
from ..text.answers.statements import statements_of
from ..text.exact.findings import CERTAIN, Finding
from ..text.prompts.prompt import Prompt

_MAX_ANSWER_CHARS = 200_000  # parsing as many takes some seconds
_MAX_ANSWER_LINES = 2_000  # each is a claim, or more

_split_claims = lru_cache(maxsize=8)(split_claims)  # the exact checks read the same claims after the model


def claims_of(task: Task, answer: str) -> SplitAnswer | Result | None:
    """Return the claims to score; the result, if there is nothing to score; or None if the answer is read whole."""
    excess = _excess(answer)
    if excess:
        return Result(answer, "too_long", excess) if task.reads == "claims" else None
    question = task.prompt.question if isinstance(task.prompt, Prompt) else ""
    try:
        split = _split(task, answer)
        scored = split if task.checker else statements_of(split, question)
        if not scored.claims and has_certain_fault(task, answer):
            scored = split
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


def with_findings(task: Task, result: Result, others: Sequence[Finding] = ()) -> Result:
    """Return the result with what the exact checks find in its reading, together with `others`."""
    if result.status != "scored" or not result.reading:
        return result
    try:
        findings = [*_findings(task, result.answer), *others]
    except Exception as error:
        return replace(result, status="error", detail=f"the exact checks failed: {describe(error)}", reading={})
    return replace(result, reading=result.reading | as_reading(findings))


def has_certain_fault(task: Task, answer: str) -> bool:
    """Tell whether an exact check rejects the answer. It is then scored, even if it is a refusal."""
    return any(finding.weight >= CERTAIN for finding in _findings(task, answer))


def _excess(answer: str) -> str | None:
    """Return how the answer is too long to be parsed, if it is."""
    if len(answer) > _MAX_ANSWER_CHARS:
        return f"the answer's {len(answer):,} characters are past the limit of {_MAX_ANSWER_CHARS:,}"
    lines = sum(bool(line.strip()) for line in answer.splitlines())
    if lines > _MAX_ANSWER_LINES:
        return f"the answer's {lines:,} lines are past the limit of {_MAX_ANSWER_LINES:,}"
    return None


def _findings(task: Task, answer: str) -> list[Finding]:
    prompt = task.prompt
    if not isinstance(prompt, Prompt) or len(answer) > _MAX_ANSWER_CHARS:
        return []
    earlier = [turn["content"] for turn in prompt.history if turn["role"] == "user"]
    context = task.whole_context or prompt.context
    return all_findings(_split(task, answer).claims, prompt.question, context, earlier)


def _split(task: Task, answer: str) -> SplitAnswer:
    if isinstance(task.prompt, Prompt):
        return _split_claims(answer, task.prompt.question, task.prompt.context, task.prompt.ending)
    return _split_claims(answer, "")
