"""Kernel Language Entropy and Eccentricity in one pass: each token's likeliest rivals stand in for sampled answers."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import entr
from sklearn.preprocessing import scale

from featuregap_rag.calibrate.fitting.folds import make_folds
from featuregap_rag.calibrate.fitting.logistic import fit_logistic
from featuregap_rag.calibrate.readings.examples import Example, groups_of, wrong_of
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.task import Task
from featuregap_rag.signals.reading import mean_state_name
from featuregap_rag.text.language import ENGLISH
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE
from featuregap_rag.text.words import content_stems

from .generation import in_order
from .memo import remembered

RIVALS = 10
_SPREAD_OF_TRUST, _SPREAD_OF_SIGNAL, _SPREAD_OF_BIAS = 0.3, 0.5, 2.0

Choices = tuple[list[list[int]], list[list[float]], list[bool]]  # by token: ids, probabilities, and whether it is new


def kernel_entropy(shares: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The von Neumann entropy of each position's unit vectors: zero if they are alike, Shannon's if unrelated."""
    weighted = np.sqrt(shares)[..., None] * vectors
    return entr(np.linalg.eigvalsh(weighted @ weighted.mT).clip(0)).sum(-1)


def eccentricity(shares: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """How far each position's unit vectors lie from their mean."""
    return np.sqrt((1 - np.square((shares[..., None] * vectors).sum(-2)).sum(-1)).clip(0))


def rival_measures(model: LanguageModel, model_key: str, examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Of each answer, a measure's mean, maximum and sum over the new tokens.

    Tokens are as alike as their rows of the output matrix. `other_words` is the probability given to words of the
    context that neither the question nor the answer has, which is how a different answer would begin.
    """
    matrix = model.module.get_output_embeddings().weight.detach().float()
    meanings = torch.nn.functional.normalize(matrix - matrix.mean(0)).cpu().numpy()
    found = remembered("Finding rivals", [model_key, RIVALS], examples, partial(_choices, model))

    def measures(example: Example, choices: Choices) -> dict[str, list[float]]:
        ids, probabilities, is_new = map(np.array, choices)
        shares = probabilities / probabilities.sum(1, keepdims=True)
        unused = set(content_stems(example.context, ENGLISH)) - set(
            content_stems(f"{example.row.question} {example.answer}", ENGLISH)
        )
        words = model.encoder.tokenizer.batch_decode(ids.reshape(-1, 1).tolist())
        is_other = np.reshape([not unused.isdisjoint(content_stems(word, ENGLISH)) for word in words], ids.shape)
        by_token = {
            "entropy": entr(shares).sum(1),
            "kernel_entropy": kernel_entropy(shares, meanings[ids]),
            "eccentricity": eccentricity(shares, meanings[ids]),
            "other_words": (probabilities * is_other).sum(1),
        }
        return {name: [pool(each[is_new]) for pool in (np.mean, np.max, np.sum)] for name, each in by_token.items()}

    rows = [*map(measures, examples, found)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def held_out_blend(logits: np.ndarray, values: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
    """A probe's log-odds and more values, under the weights that the other folds give them."""
    wrong = wrong_of(examples)
    features = np.column_stack([logits, scale(values), np.ones(len(wrong))])
    spread = np.array([_SPREAD_OF_TRUST, *np.full(values.shape[1], _SPREAD_OF_SIGNAL), _SPREAD_OF_BIAS])
    blended = np.zeros(len(wrong))
    for fitted, held in make_folds(wrong, groups_of(examples)):
        weights = fit_logistic(features[fitted], wrong[fitted], np.eye(len(spread))[0], spread)
        blended[held] = features[held, :-1] @ weights[:-1] / weights[0]  # on the probe's scale, so that folds pool
    return blended


@torch.inference_mode()
def _choices(model: LanguageModel, examples: Sequence[Example]) -> list[Choices]:
    sources = (mean_state_name(len(model.layers) - 1),)
    tasks = [Task(DEFAULT_TEMPLATE.fill(each.row.question, each.context), sources, each.answer) for each in examples]
    norm, head = model.module.get_decoder().norm, model.module.get_output_embeddings()
    choices = []
    for trace in (result.trace for result in in_order(model, tasks)):
        likeliest = head(norm(trace.states[0, :-1])).float().softmax(-1).topk(RIVALS)
        choices.append((likeliest.indices.tolist(), likeliest.values.tolist(), trace.novel.tolist()))
    return choices
