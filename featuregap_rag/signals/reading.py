"""A reading: the named vectors that one pass over an answer gives. Probes are fitted on readings, and score them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from . import attention, claims, grounding, question, states, tokens
from .trace import Needs, Trace

Reading = dict[str, np.ndarray]


@dataclass(frozen=True)
class Source:
    read: Callable[[Trace], np.ndarray | None]  # None where this model or prompt cannot give it
    needs: Callable[[int], Needs] = lambda _depth: Needs()
    is_portable: bool = True  # it means the same on every model, so the prior can use it


# Stored probes refer to these names: a vector that changes its meaning needs a new one.
SIGNALS = {
    "tokens": Source(tokens.token_statistics),
    "grounding": Source(grounding.grounding, lambda _depth: Needs(logits=False)),
    "question": Source(question.question_surprise, lambda _depth: Needs(question=True)),
    "attention": Source(attention.attention_by_head, lambda depth: Needs((), tuple(range(depth))), is_portable=False),
    "states": Source(states.weighted_states, lambda depth: Needs(states.spread_layers(depth)), is_portable=False),
}
PERPLEXITY = "log_perplexity"
_BY_TOKEN = {
    claims.MEASURES: Source(claims.claim_measures),
    claims.STATES: Source(claims.claim_states, lambda depth: Needs(claims.claim_layers(depth)), is_portable=False),
    claims.PLACES: Source(claims.claim_places),
}
_SOURCES = SIGNALS | _BY_TOKEN | {PERPLEXITY: Source(tokens.log_perplexity)}
_MEAN_STATE = re.compile(r"mean_state\.(\d{1,3})")


def mean_state_name(layer: int) -> str:
    return f"mean_state.{layer}"


def mean_state_names(depth: int) -> tuple[str, ...]:
    return tuple(mean_state_name(layer) for layer in range(depth))


def is_known_source(name: str) -> bool:
    return name in _SOURCES or bool(_MEAN_STATE.fullmatch(name))


def needs_of(names: Iterable[str], depth: int) -> Needs:
    return Needs.union([_source(name).needs(depth) for name in names])


def read(trace: Trace, names: Iterable[str]) -> Reading:
    """Return the named vectors that this trace can give."""
    reading = {}
    for name in names:
        is_by_token = name in _BY_TOKEN
        value = _source(name).read(trace if is_by_token else trace.undressed)
        if value is not None:
            reading[name] = value if is_by_token else value.astype(np.float32)
    return reading


def _source(name: str) -> Source:
    match = _MEAN_STATE.fullmatch(name)
    if not match:
        return _SOURCES[name]
    layer = int(match[1])
    needs = Needs(state_layers=(layer,), logits=False)
    return Source(partial(states.mean_state, layer=layer), lambda _depth: needs, is_portable=False)
