"""Perplexity, MARS and MiniCheck, which score the one answer without labels. The last two follow their papers."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from scipy.special import softmax

from featuregap_rag.signals.trace import content_tokens
from featuregap_rag.text.language import Language
from featuregap_rag.text.words import Span, sentence_spans

from .polygraph import estimators
from .sampling_methods import Scores
from .text_models import TextModels

_CHUNK_CHARS = 1400  # about 350 tokens, which leaves room for the claim in a window of 512


def perplexity(log_p: np.ndarray) -> Scores:
    mean = float(estimators("perplexity").Perplexity()({"greedy_log_likelihoods": [log_p]})[0])
    return {"per token": mean, "summed": mean * len(log_p)}


def phrases_of(answer: str, spans: Sequence[Span]) -> list[list[int]]:
    """Return the runs of tokens: of content words, and of what lies between them."""
    is_content = content_tokens(answer, spans, Language(), ignore=set())
    return [list(run) for _, run in groupby(range(len(spans)), is_content.__getitem__)]


def mars_score(log_p: np.ndarray, phrases: Sequence[Sequence[int]], losses: np.ndarray, temperature: float) -> float:
    """Return the answer's weighted surprise (Bakman et al. 2024).

    Half of a token's weight is even. The other half is its share, through a softmax, of the meaning that is lost
    without its phrase.
    """
    importance = np.zeros(len(log_p))
    for phrase, loss in zip(phrases, losses, strict=True):
        importance[phrase] = loss / len(phrase)
    return float(-log_p @ (1 / len(log_p) + softmax(importance / temperature)) / 2)


def mars(models: TextModels, question: str, answer: str, spans: Sequence[Span], log_p: np.ndarray) -> Scores:
    phrases = phrases_of(answer, spans)
    shortened = [answer[: spans[phrase[0]][0]] + answer[spans[phrase[-1]][1] :] for phrase in phrases]
    losses = 1 - models.infer([(f"{question} {text}", f"{question} {answer}") for text in shortened])[:, 0]
    return {f"τ = {temperature}": mars_score(log_p, phrases, losses, temperature) for temperature in (0.01, 0.1, 1)}


def chunks_of(context: str) -> list[str]:
    chunks: list[Span] = []
    for start, end in sentence_spans(context):
        if chunks and end - chunks[-1][0] <= _CHUNK_CHARS:
            chunks[-1] = chunks[-1][0], end
        else:
            chunks.append((start, end))
    return [context[start:end] for start, end in chunks] or [context]


def minicheck(models: TextModels, context: str, answer: str, lead: str = "") -> float:
    """Return how little the worst sentence is supported by its best chunk (Tang et al. 2024)."""
    claims = [answer[start:end] for start, end in sentence_spans(answer)] or [answer]
    chunks = chunks_of(context)
    support = models.infer([(chunk, f"{lead} {claim}".strip()) for claim in claims for chunk in chunks])[:, 0]
    return float(1 - support.reshape(len(claims), len(chunks)).max(1).min())
