"""Logistic regression with a Gaussian prior that is centred on weights we already trust."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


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
