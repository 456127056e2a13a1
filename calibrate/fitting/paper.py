"""Steps 4 to 6 of the paper's method. Step 1 is in `examples`, step 2 in `contrasts`, step 3 in `signals.states`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh
from sklearn.linear_model import LogisticRegression

from featuregap_rag.probe.linear import Head, Linear
from featuregap_rag.signals.reading import Reading, mean_state_name

from .metrics import auroc, prr

#: For each feature, its direction at each layer.
Directions = Mapping[str, np.ndarray]
#: For each feature and each example's index: the difference of a contrasting pair's mean states, by layer.
Differences = Mapping[str, Mapping[int, np.ndarray]]

_MIN_PAIRS = 3


def find_directions(differences: Differences, rows: Iterable[int]) -> Directions:
    """Step 4: return, at each layer, the first principal component of these rows' centred differences."""
    wanted = set(rows)
    directions = {}
    for name, by_row in differences.items():
        own_differences = [difference for row, difference in by_row.items() if row in wanted]
        if len(own_differences) >= _MIN_PAIRS:
            by_layer = np.stack(own_differences, axis=1)
            directions[name] = np.stack([_first_component(points) for points in by_layer])
    return directions


def choose_features(
    directions: Directions, readings: Sequence[Reading], wrong: np.ndarray, layers: Sequence[int]
) -> dict[str, Head]:
    """Step 5: orient each projection by AUROC, and return a head of unit variance at the layer with the best PRR."""
    heads = {}
    for name, by_layer in directions.items():
        projections = {layer: project(readings, by_layer[layer], layer) for layer in layers}
        signs = {layer: orientation(projections[layer], wrong) for layer in layers}
        best_layer = max(layers, key=lambda layer: prr(signs[layer] * projections[layer], wrong))
        source = mean_state_name(best_layer)
        centre = np.mean([reading[source] for reading in readings], axis=0)
        deviation = projections[best_layer].std() or 1
        weights = signs[best_layer] * by_layer[best_layer] / deviation
        heads[name] = Head(source, centre, scale=np.ones_like(centre), weights=weights, clipped=False)
    return heads


def fit_paper(directions: Directions, readings: Sequence[Reading], wrong: np.ndarray, depth: int) -> Linear:
    """Step 6: return a logistic regression on the three projections."""
    heads = choose_features(directions, readings, wrong, candidate_layers(depth))
    regression = LogisticRegression().fit(feature_values(heads, readings), wrong)
    weighted = {}
    for (name, head), weight in zip(heads.items(), regression.coef_[0], strict=True):
        weighted[name] = replace(head, weights=head.weights * weight)
    return Linear(weighted, float(regression.intercept_[0]))


def candidate_layers(depth: int) -> range:
    """Return the layers to choose from. The authors skip the first 7 of 33 hidden states, one being the embedding."""
    skipped_states = round((depth + 1) * 7 / 33)
    return range(max(skipped_states - 1, 0), depth)


def project(readings: Sequence[Reading], direction: np.ndarray, layer: int) -> np.ndarray:
    """Return how far each reading's mean state at this layer lies along the direction."""
    return np.stack([reading[mean_state_name(layer)] for reading in readings]) @ direction


def orientation(projections: np.ndarray, wrong: np.ndarray) -> float:
    """Return the sign that gives wrong answers the higher projections."""
    return -1.0 if auroc(projections, wrong) < 0.5 else 1.0


def feature_values(heads: Mapping[str, Head], readings: Sequence[Reading]) -> np.ndarray:
    """Return a table with a row for each reading and a column for each head."""
    contributions = Linear(heads, bias=0).contributions(readings)
    return np.column_stack(list(contributions.values()))


def _first_component(points: np.ndarray) -> np.ndarray:
    """Return the first principal component, from the points' Gram matrix, as there are fewer rows than columns."""
    centred = points - points.mean(0)
    largest = len(points) - 1
    _, eigenvectors = eigh(centred @ centred.T, subset_by_index=[largest, largest])
    component = eigenvectors[:, 0] @ centred
    return component / (np.linalg.norm(component) or 1)
