"""From a writer's own token log-probabilities to a reading, with no model."""

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import count

import numpy as np

from ..engine.task import EMPTY, NO_CONTEXT, Result, Task
from ..signals.trace import Trace
from ..text.logprobs import TokenLogprob
from ..text.prompt import Prompt
from ..text.words import Span
from .interpretation import claims_of, with_reading

_MAX_CHARS = 2_000_000
_LEAST_COVERED = 0.8  # of the answer's characters
_MOST_CHARS_TO_ALIGN = 10_000  # aligning takes their square
_ESCAPED_BYTES = re.compile(r"(?:bytes:)?((?: |\\x[0-9a-f]{2})*\\x[0-9a-f]{2})")  # OpenAI's part of a character
_SPACE_MARKS = "▁ĠĊ"  # how vocabularies write white space
_ABSENT = (
    "the answer came without log-probabilities; ask the writer for them with logprobs=True "
    "(OpenAI, vLLM, llama.cpp and Ollama all call the setting so), and pass them as `logprobs`"
)


def read_logprobs(task: Task) -> Result:
    prompt, answer = task.prompt, task.answer
    assert isinstance(prompt, Prompt)
    if answer is None:
        return Result("", "error", "a scorer from log-probabilities has no model to write with; use `score`")
    if not prompt.question:
        return Result(answer, "error", "the question is empty")
    if not answer.strip():
        return Result(answer, "empty_answer", EMPTY)
    if (size := len(prompt.question) + len(prompt.context) + len(answer)) > _MAX_CHARS:
        return Result(answer, "too_long", f"{size:,} characters are past the limit of {_MAX_CHARS:,}")
    split = claims_of(task, answer)
    if isinstance(split, Result):
        return split
    if not prompt.context:
        return Result(answer, "no_context", NO_CONTEXT)
    if not task.logprobs:
        return Result(answer, "error", _ABSENT)
    spans, log_p = _aligned(task.logprobs, answer)
    covered = {at for start, end in spans for at in range(start, end)}
    missed = [character for at, character in enumerate(answer) if at not in covered and not character.isspace()]
    # Another draft's tokens may differ in nothing but the value.
    if len(missed) > (1 - _LEAST_COVERED) * len("".join(answer.split())) or any(map(str.isdecimal, missed)):
        return Result(answer, "error", "the tokens of `logprobs` do not spell this answer")
    # Of what `trace.TOKEN_MEASURES` lists, a server is sure to give the first only.
    statistics = np.zeros((len(spans) + 1, 5), np.float32)
    statistics[:-1, [0, 2, 3]] = np.minimum(log_p, 0)[:, None]
    states = np.zeros((0, len(statistics), 0), np.float32)
    trace = Trace(prompt.question, prompt.context, answer, spans, 0, (), states, statistics, None, [], None)
    return with_reading(replace(task, answer=None), Result(answer, "scored", trace=trace), split)


def _aligned(tokens: Sequence[TokenLogprob], answer: str) -> tuple[list[Span], list[float]]:
    """Each token's span in the answer. The tokens may also spell reasoning, or the JSON that the answer came out of."""
    decoder, spelled, spans = codecs.getincrementaldecoder("utf-8")("replace"), "", []
    for token in tokens:
        escaped = _ESCAPED_BYTES.fullmatch(token.token)
        raw = bytes(each & 255 for each in token.bytes or ())
        raw = raw or (escaped[1].encode().decode("unicode_escape").encode("latin-1") if escaped else b"")
        piece = decoder.decode(raw) if raw else token.token
        spans.append((len(spelled), len(spelled) + max(len(piece), bool(raw))))
        spelled += piece
    places = _places(spelled, answer)
    inside = ([places[at] for at in range(start, end) if at in places] for start, end in spans)
    kept = [((each[0], each[-1] + 1), token.logprob) for each, token in zip(inside, tokens, strict=True) if each]
    return [span for span, _ in kept], [logprob for _, logprob in kept]


def _places(spelled: str, answer: str) -> dict[int, int]:
    """Where in the answer the spelled characters stand: as they are, or but for white space and JSON's escapes."""
    if (at := spelled.rfind(bare := answer.strip())) >= 0:
        return dict(zip(range(at, at + len(bare)), count(answer.index(bare))))
    theres, heres = (
        [at for at, each in enumerate(text) if not (each.isspace() or each in _SPACE_MARKS)]
        for text in (spelled, answer)
    )
    solid = "".join(spelled[at] for at in theres)
    for write in (str, lambda each: json.dumps(each, ensure_ascii=False)[1:-1], lambda each: json.dumps(each)[1:-1]):
        forms = {each: "" if each in _SPACE_MARKS else write(each).strip() for each in set(bare)}
        if (at := solid.rfind("".join(forms[each] for each in bare))) >= 0:
            origins = (here for here, each in enumerate(bare, answer.index(bare)) for _ in forms[each])
            return dict(zip(theres[at:], origins, strict=False))
    skipped, own = max(len(solid) - _MOST_CHARS_TO_ALIGN, 0), "".join(answer[at] for at in heres[:_MOST_CHARS_TO_ALIGN])
    blocks = SequenceMatcher(None, solid[skipped:], own, len(own) > 1000).get_matching_blocks()
    return {theres[skipped + a + step]: heres[b + step] for a, b, size in blocks if size > 2 for step in range(size)}
