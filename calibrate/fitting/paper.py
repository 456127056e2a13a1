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


def candidate_layers(depth: int) -> range:
    """The authors pass over the first 7 of 33 hidden states, of which one is the embedding."""
    return range(max(round((depth + 1) * 7 / 33) - 1, 0), depth)


def find_directions(differences: Differences, rows: Iterable[int]) -> Directions:
    """Step 4: at each layer, the first principal component of these rows' centred differences."""
    wanted, directions = set(rows), {}
    for name, by_row in differences.items():
        if len(pairs := [pair for row, pair in by_row.items() if row in wanted]) >= _MIN_PAIRS:
            directions[name] = np.stack([_first_component(layer) for layer in np.stack(pairs, 1)])
    return directions


def _first_component(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    _, mixture = eigh(centred @ centred.T, subset_by_index=[len(points) - 1] * 2)  # there are fewer rows than columns
    component = mixture[:, 0] @ centred
    return component / (np.linalg.norm(component) or 1)


def project(readings: Sequence[Reading], direction: np.ndarray, layer: int) -> np.ndarray:
    return np.stack([reading[mean_state_name(layer)] for reading in readings]) @ direction


def orientation(projections: np.ndarray, wrong: np.ndarray) -> float:
    return -1.0 if auroc(projections, wrong) < 0.5 else 1.0


def choose_features(
    directions: Directions, readings: Sequence[Reading], wrong: np.ndarray, layers: Sequence[int]
) -> dict[str, Head]:
    """Step 5: orient each projection by AUROC and keep the layer with the best PRR. Each head has unit variance."""
    heads = {}
    for name, by_layer in directions.items():
        projections = {layer: project(readings, by_layer[layer], layer) for layer in layers}
        signs = {layer: orientation(projections[layer], wrong) for layer in layers}
        best = max(layers, key=lambda layer: prr(signs[layer] * projections[layer], wrong))
        centre = np.mean([reading[mean_state_name(best)] for reading in readings], 0)
        weights = signs[best] * by_layer[best] / (projections[best].std() or 1)
        heads[name] = Head(mean_state_name(best), centre, np.ones_like(centre), weights, clipped=False)
    return heads


def fit_paper(directions: Directions, readings: Sequence[Reading], wrong: np.ndarray, depth: int) -> Linear:
    """Step 6: a logistic regression on the three projections."""
    heads = choose_features(directions, readings, wrong, candidate_layers(depth))
    features = np.column_stack(list(Linear(heads, 0).contributions(readings).values()))
    regression = LogisticRegression().fit(features, wrong)
    weighted = zip(heads.items(), regression.coef_[0], strict=True)
    return Linear(
        {name: replace(head, weights=head.weights * weight) for (name, head), weight in weighted},
        float(regression.intercept_[0]),
    )
