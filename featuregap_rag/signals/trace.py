"""What a pass is asked to record, and what it recorded about one answer, token by token."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..text.language import Language
from ..text.words import Span, content_stems, word_spans
from .claim_tokens import ClaimTokens

TOKEN_MEASURES = ("log_p", "entropy", "best_log_p", "second_log_p", "end_log_p")
ATTENTION_MEASURES = ("context", "relevant_context", "question", "answer", "context_peak")


@dataclass(frozen=True)
class Needs:
    state_layers: tuple[int, ...] = ()
    attention_layers: tuple[int, ...] = ()
    logits: bool = True
    question: bool = False  # the logits that predict the question's tokens too
    checker: Hashable = None  # whose adapter is on at this token

    @classmethod
    def union(cls, parts: Sequence["Needs"]) -> "Needs":
        """Return what all of them need together, with the states of at least one layer."""
        state_layers = {layer for part in parts for layer in part.state_layers}
        attention_layers = {layer for part in parts for layer in part.attention_layers}
        return cls(
            state_layers=tuple(sorted(state_layers or {0})),
            attention_layers=tuple(sorted(attention_layers)),
            logits=any(part.logits for part in parts),
            question=any(part.question for part in parts),
        )


@dataclass(frozen=True)
class Trace:
    """Row i is the position that predicts the answer's token i; one more row follows its last token."""

    question: str
    context: str
    answer: str
    spans: list[Span]  # each token's offsets in the answer
    depth: int  # of the model
    layers: tuple[int, ...]
    states: Any  # layer, row, width; a tensor that stays on the model's device until it is pooled
    statistics: np.ndarray | None  # row, token measure
    attention: np.ndarray | None  # head (of all recorded layers), row, attention measure
    question_spans: list[Span]
    question_statistics: np.ndarray | None  # question token, token measure
    claims: ClaimTokens | None = None

    def pool(self, layers: Sequence[int], weights: np.ndarray) -> np.ndarray:
        """Return a mean over the rows for each of the `weights` (weighting, row), as (layer, weighting, width)."""
        states = self.states[[self.layers.index(layer) for layer in layers]].float()
        return (states.new_tensor(weights / weights.sum(1, keepdims=True)) @ states).cpu().numpy()

    @property
    def log_p(self) -> np.ndarray:
        """The log-probability of each of the answer's tokens. The pass must have recorded logits."""
        assert self.statistics is not None
        return self.statistics[:-1, TOKEN_MEASURES.index("log_p")]

    @cached_property
    def language(self) -> Language:
        return Language.of(self.question, self.context)

    @cached_property
    def novel(self) -> np.ndarray:
        """The tokens of words that the question lacks. Small models restate the question; these carry the answer."""
        asked = set(content_stems(self.question, self.language))
        mask = content_tokens(self.answer, self.spans, self.language, ignore=asked)
        return mask if mask.any() else np.ones_like(mask)

    def part(self, span: Span) -> "Trace":
        """Return the trace of one sentence of the answer."""
        start, end = span
        inside = [index for index, (first, last) in enumerate(self.spans) if last > start and first < end]
        spans = [(max(0, first - start), last - start) for first, last in self.spans[inside[0] : inside[-1] + 1]]
        return self._at(list(range(inside[0], inside[-1] + 1)), self.answer[start:end], spans)

    @cached_property
    def undressed(self) -> "Trace":
        """The trace of the claims alone, where the answer is read by its claims."""
        if self.claims is None:
            return self
        spans = [(start, end) for start, end in self.claims.spans.tolist()]
        return self._at(self.claims.tokens.tolist(), self.claims.plain, spans)

    def _at(self, tokens: list[int], answer: str, spans: list[Span]) -> "Trace":
        rows = [*tokens, tokens[-1] + 1]
        return replace(
            self,
            answer=answer,
            spans=spans,
            claims=None,
            states=self.states[:, rows],
            statistics=None if self.statistics is None else self.statistics[rows],
            attention=None if self.attention is None else self.attention[:, rows],
        )


def content_tokens(text: str, spans: Sequence[Span], language: Language, ignore: set[str]) -> np.ndarray:
    """Return which tokens belong to a word that is neither a stopword nor among the stems to ignore."""
    is_content = np.zeros(len(text) + 1, bool)
    for start, end in word_spans(text):
        word = text[start:end]
        is_content[start:end] = not language.is_stopword(word) and language.stem(word) not in ignore
    return np.array([is_content[start:end].any() for start, end in spans], bool)
