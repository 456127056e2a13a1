"""Which rows of a log to label first: by turns one that teaches most, and one at random."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from ..data.rows import Row
from .labels import Label, key_of

_MOST_CHOSEN, _MOST_SHARE_CHOSEN = 64, 0.25  # later labels all serve the estimates
_LEAST_TO_CHOOSE_FROM = 64  # fewer are best labelled whole


class Offer(NamedTuple):
    key: str
    row: Row
    chosen: bool  # for what it teaches; it then has no say in any figure


class Offers:
    """The random rows come in the order of their keys, which know nothing of their scores or their time."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = dict(sorted({key_of(row): row for row in rows}.items()))
        self._teaching = _most_teaching(self.rows)

    def after(self, labels: Mapping[str, Label]) -> Iterator[Offer]:
        taken = set(labels)
        lead = sum(1 if label.get("chosen") else -1 for label in labels.values() if "correct" in label)
        teaching, at_random = ((key for key in keys if key not in taken) for keys in (self._teaching, self.rows))
        while key := (chosen := lead <= 0 and next(teaching, None)) or next(at_random, None):
            yield Offer(key, self.rows[key], bool(chosen))
            taken.add(key)
            lead += 1 if chosen else -1

    def settled(self, labels: Mapping[str, Label]) -> dict[str, Label]:
        """A chosen row joins the random ones once their order has passed it, or they would lack its kind."""
        gap = next((key for key in self.rows if key not in labels), None)
        last = max((key for key, label in labels.items() if not label.get("chosen")), default="")
        return {
            key: {name: value for name, value in label.items() if name != "chosen"}
            if key in self.rows and (gap is None or key < min(gap, last))
            else label
            for key, label in labels.items()
        }


def _most_teaching(rows: Mapping[str, Row]) -> list[str]:
    """Those that the probe ranks most unlike its rivals, the writer's confidence and the answer's length.

    Their labels tell soonest which to believe. Rows near the threshold teach no more than random ones.
    """
    scores = {key: row.score for key, row in rows.items() if row.score}
    if len(scores) < _LEAST_TO_CHOOSE_FROM:
        return []
    own = rankdata([score.uncertainty for score in scores.values()])
    rivals: list[list[float]] = [[len(rows[key].answer or "") for key in scores]]
    if any("tokens" in score.contributions for score in scores.values()):
        rivals.append([score.contributions.get("tokens", 0) for score in scores.values()])
    order = np.argsort(-np.abs(rankdata(rivals, axis=1) - own).sum(0), stable=True)
    keys = list(scores)
    return [keys[at] for at in order[: min(_MOST_CHOSEN, int(_MOST_SHARE_CHOSEN * len(keys)))]]
