"""Logistic regression with a Gaussian prior that is centred on weights we already trust."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

SPREAD_OF_BIAS = 2.0
_DEFAULT_SPREAD = 0.5


def log_loss(logits: np.ndarray, wrong: np.ndarray) -> float:
    return float((np.logaddexp(0, logits) - wrong * logits).sum())


def fit_logistic(features: np.ndarray, wrong: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The most probable weights, when each was expected at `mean`, give or take `spread`."""
    offset, scaled = features @ mean.astype(features.dtype), features * spread.astype(features.dtype)

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (offset + scaled @ move.astype(scaled.dtype)).astype(np.float64)
        value = log_loss(logits, wrong) + move @ move / 2
        return value, (expit(logits) - wrong).astype(scaled.dtype) @ scaled + move

    return mean + spread * minimize(loss, np.zeros(len(mean)), jac=True, method="L-BFGS-B").x


def log_evidence(features: np.ndarray, wrong: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> float:
    """How likely these labels were under that prior, by Laplace's approximation."""
    weights = fit_logistic(features, wrong, mean, spread)
    logits, move = features @ weights, (weights - mean)[spread > 0] / spread[spread > 0]
    curved = features * spread * np.sqrt(expit(logits) * expit(-logits))[:, None]
    narrowing = np.linalg.slogdet(np.eye(len(wrong)) + curved @ curved.T).logabsdet
    return float(-log_loss(logits, wrong) - move @ move / 2 - narrowing / 2)


def spread_per_value(spreads: Mapping[str, float], name: str, values: np.ndarray) -> np.ndarray:
    """Shares out the log-odds that a signal is expected to add among its standardised values."""
    width = values.shape[1]
    return np.full(width, spreads.get(name, _DEFAULT_SPREAD) / np.sqrt(width), np.float32)
