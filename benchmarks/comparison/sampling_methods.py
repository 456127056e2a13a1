"""Entropy, Semantic Entropy, SAR, Kernel Language Entropy and Eccentricity of one question's samples.

LM-Polygraph does the estimating. Each function gives the score under every setting that may be chosen.
"""

from collections.abc import Sequence
from itertools import chain, permutations, product
from typing import Any

import numpy as np

from .generation import Sample
from .polygraph import estimators
from .text_models import TextModels

Scores = dict[str, float]


def relations(models: TextModels, question: str, samples: Sequence[Sample]) -> np.ndarray:
    """Return the probabilities of entailment and contradiction, by premise and claim. A text entails itself."""
    texts = [f"{question} {sample['text']}" for sample in samples]
    pairs = list(permutations(dict.fromkeys(texts), 2))
    known = dict(zip(pairs, models.infer(pairs), strict=True)) if pairs else {}
    return np.array([[known.get((premise, claim), (1.0, 0.0)) for claim in texts] for premise in texts])


def meanings(related: np.ndarray) -> list[list[int]]:
    """Return the samples in classes. One joins the first class whose first member it entails, and is entailed by."""
    entails, contradicts = related.transpose(2, 0, 1)
    is_likeliest = (entails > contradicts) & (entails > 1 - entails - contradicts)
    means_the_same = is_likeliest & is_likeliest.T
    classes: list[list[int]] = []
    for sample in range(len(related)):
        for members in classes:
            if means_the_same[members[0], sample]:
                members.append(sample)
                break
        else:
            classes.append([sample])
    return classes


def entropy(samples: Sequence[Sample]) -> Scores:
    estimator = estimators("monte_carlo_normalized_sequence_entropy").MonteCarloNormalizedSequenceEntropy()
    totals = [sum(sample["log_p"]) for sample in samples]
    lengths = {"per token": [sample["spans"] for sample in samples], "summed": [[0]] * len(samples)}
    return {name: _run(estimator, sample_log_probs=totals, sample_tokens=tokens) for name, tokens in lengths.items()}


def semantic_entropy(samples: Sequence[Sample], related: np.ndarray) -> Scores:
    classes = meanings(related)
    class_of = {sample: number for number, members in enumerate(classes) for sample in members}
    settings = {"per token": ("sum", np.mean), "summed": ("sum", np.sum), "by frequency": ("frequency", np.sum)}
    scores = {}
    for name, (estimation, pool) in settings.items():
        estimator = estimators("semantic_entropy").SemanticEntropy(class_probability_estimation=estimation)
        batch = {
            "sample_log_probs": [[pool(sample["log_p"]) for sample in samples]],
            "sample_texts": [[sample["text"] for sample in samples]],
            "semantic_classes_entail": {"class_to_sample": [classes], "sample_to_class": [class_of]},
        }
        scores[name] = float(estimator(batch)[0])
    return scores


def kernel_language_entropy(related: np.ndarray) -> Scores:
    estimator = estimators("kernel_language_entropy").KernelLanguageEntropy
    return {f"t = {t}": _run(estimator(t=t), **_matrices(related)) for t in (0.1, 0.3, 1.0)}


def eccentricity(samples: Sequence[Sample], related: np.ndarray) -> Scores:
    estimator = estimators("eccentricity").Eccentricity
    texts = [sample["text"] for sample in samples]
    graphs = {"entailment": {}, "contradiction": {"affinity": "contra"}, "words": {"similarity_score": "Jaccard_score"}}
    return {
        f"{name}, cut at {cut}": _run(estimator(thres=cut, **graphs[name]), sample_texts=texts, **_matrices(related))
        for name, cut in product(graphs, (0.5, 0.7, 0.9))
    }


def sar(models: TextModels, samples: Sequence[Sample]) -> Scores:
    """Return SAR's scores, in which a token matters as much as its sample changes without it."""
    texts = [sample["text"] for sample in samples]
    shortened = []
    for sample in samples:
        text = sample["text"]
        shortened.append([text[:start] + text[end:] for start, end in sample["spans"]])
    distinct = list(dict.fromkeys(chain(texts, *shortened)))
    vectors = dict(zip(distinct, models.embed(distinct), strict=True))

    def similarities(text: str, others: Sequence[str]) -> np.ndarray:
        return (np.array([vectors[other] for other in others], float) @ vectors[text]).clip(0, 1 - 1e-6)

    statistics = {
        "sample_log_likelihoods": [sample["log_p"] for sample in samples],
        "sample_token_similarity": [similarities(*pair) for pair in zip(texts, shortened, strict=True)],
        "sample_sentence_similarity": np.array([similarities(text, texts) for text in texts]),
    }
    estimator = estimators("sar").SAR()
    scores = {}
    for t in (0.001, 0.1, 10):
        estimator.t = t
        scores[f"t = {t}"] = _run(estimator, **statistics)
    return scores


def _matrices(related: np.ndarray) -> dict[str, np.ndarray]:
    return {"semantic_matrix_entail": related[:, :, 0], "semantic_matrix_contra": related[:, :, 1]}


def _run(estimator: Any, **statistics: Any) -> float:
    """Return an estimator's score for a batch of one question."""
    batch = {name: value[None] if isinstance(value, np.ndarray) else [value] for name, value in statistics.items()}
    return float(estimator(batch)[0])
