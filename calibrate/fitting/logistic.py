"""Logistic regression with a Gaussian prior that is centred on weights we already trust."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

SPREAD_OF_BIAS = 2.0
_DEFAULT_SPREAD = 0.5


class Prior(NamedTuple):
    """Each weight is expected at its `mean`, give or take its `spread`. A spread of 0 fixes the weight."""

    mean: np.ndarray
    spread: np.ndarray  # a standard deviation


def log_loss(logits: np.ndarray, wrong: np.ndarray) -> float:
    """Return the negative log-likelihood of the labels, summed over the rows."""
    return float((np.logaddexp(0, logits) - wrong * logits).sum())


def fit_logistic(features: np.ndarray, wrong: np.ndarray, prior: Prior) -> np.ndarray:
    """Return the most probable weights, given the labels and the prior."""
    dtype = features.dtype
    expected_logits = features @ prior.mean.astype(dtype)
    scaled = features * prior.spread.astype(dtype)

    def loss_and_gradient(z_scores: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (expected_logits + scaled @ z_scores.astype(dtype)).astype(np.float64)
        loss = log_loss(logits, wrong) + z_scores @ z_scores / 2
        residuals = (expit(logits) - wrong).astype(dtype)
        return loss, residuals @ scaled + z_scores

    best = minimize(loss_and_gradient, np.zeros(len(prior.mean)), jac=True, method="L-BFGS-B")
    return prior.mean + prior.spread * best.x


def log_evidence(features: np.ndarray, wrong: np.ndarray, prior: Prior) -> float:
    """Return the log of how likely the labels were under the prior, by Laplace's approximation."""
    weights = fit_logistic(features, wrong, prior)
    logits = features @ weights
    is_free = prior.spread > 0
    z_scores = (weights - prior.mean)[is_free] / prior.spread[is_free]
    label_deviations = np.sqrt(expit(logits) * expit(-logits))
    weighted = features * prior.spread * label_deviations[:, None]
    log_determinant = np.linalg.slogdet(np.eye(len(wrong)) + weighted @ weighted.T).logabsdet
    return float(-log_loss(logits, wrong) - z_scores @ z_scores / 2 - log_determinant / 2)


def spread_per_value(spreads: Mapping[str, float], name: str, values: np.ndarray) -> np.ndarray:
    """Return a spread for each of a signal's standardised values, so that together they add its expected log-odds."""
    width = values.shape[1]
    return np.full(width, spreads.get(name, _DEFAULT_SPREAD) / np.sqrt(width), np.float32)
