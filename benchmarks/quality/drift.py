"""The false alarms and the power of `featuregap drift`, by simulation with no model.

Run `python -m benchmarks.quality.drift`.

Questions and passages are those of the public sets. Uncertainties are drawn at random, and a context's are alike.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from unittest.mock import patch

from scipy.special import expit

from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.traffic import drift
from featuregap_rag.calibrate.traffic.drift import Seen, drift_between, samples_of

from .. import store
from ..estimates import Line
from ..sets import MAIN_SETS, load

_TRIALS = 50  # for each set
_SIZES = ((24, 24), (64, 100), (128, 150))  # the earlier rows, and the latest
_BROKEN_SHARES = (0, 0.25, 0.5)
# In log-odds.
_SPREAD_OF_CONTEXTS = 1.0
_SPREAD_OF_ANSWERS = 1.5
_RISE_WHEN_BROKEN = 2.5


def simulated(contexts: Iterator[list[Row]], count: int, broken: float, chance: random.Random) -> list[Seen]:
    """Return `count` answers, a context at a time. A `broken` share of them gets another question's passages."""
    drawn: list[tuple[Row, float]] = []
    while len(drawn) < count:
        level = chance.gauss(0, _SPREAD_OF_CONTEXTS)
        drawn += [(row, chance.gauss(level, _SPREAD_OF_ANSWERS)) for row in next(contexts)]
    seen = []
    for row, log_odds in drawn[:count]:
        if chance.random() < broken:
            row = replace(row, context=chance.choice(drawn)[0].context)
            log_odds += _RISE_WHEN_BROKEN
        seen.append(Seen(row, row.answer or "", expit(log_odds)))
    return seen


def verdicts(contexts: Sequence[list[Row]], earlier: int, latest: int, broken: float) -> Counter[bool | None]:
    """Count the verdicts on pairs of samples that share no context."""
    found: Counter[bool | None] = Counter()
    for seed in range(_TRIALS):
        chance = random.Random(seed)
        shuffled = iter(chance.sample(contexts, len(contexts)))
        before = samples_of(simulated(shuffled, earlier, 0, chance), earlier)
        now = samples_of(simulated(shuffled, latest, broken, chance), latest)
        found[drift_between(before, now, latest, "").verdict] += 1
    return found


def _contexts(name: str) -> list[list[Row]]:
    """Return the set's rows with their reference answers, grouped by context."""
    by_context = defaultdict(list)
    for row in load(name, "calibration") + load(name, "pretrain"):
        answer = next(iter(row["references"]), "")
        by_context[tuple(row["context"])].append(Row(row["question"], row["context"], answer))
    return list(by_context.values())


def table() -> Iterator[Line]:
    """Yield how often drift is reported, for each size of sample and share of broken retrievals."""
    results = store.load("drift")
    yield "Drift reported, by earlier and latest rows", *(f"{broken:.0%} broken" for broken in _BROKEN_SHARES)
    for earlier, latest in _SIZES:
        cells = []
        for broken in _BROKEN_SHARES:
            part = store.where(results, (results["earlier"] == earlier) & (results["broken"] == broken))
            trials = sum(part[column].sum() for column in ("drift", "no_drift", "too_little"))
            cells.append(f"{part['drift'].sum() / trials:.1%}")
        yield f"{earlier} and {latest}", *cells


def main() -> None:
    rows = []
    with patch.object(drift, "_overlap", cache(drift._overlap)):  # the same texts come again and again
        for name in MAIN_SETS:
            contexts = _contexts(name)
            for earlier, latest in _SIZES:
                for broken in _BROKEN_SHARES:
                    found = verdicts(contexts, earlier, latest, broken)
                    counts = {"drift": found[True], "no_drift": found[False], "too_little": found[None]}
                    rows.append({"set": name, "earlier": earlier, "latest": latest, "broken": broken} | counts)
    store.save("drift", rows)


if __name__ == "__main__":
    main()
