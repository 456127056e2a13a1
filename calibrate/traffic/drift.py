"""Whether traffic has moved away from what a probe was fitted on. Needs no labels."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import ks_2samp, kstwobign, norm

from featuregap_rag.engine.task import Result
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.choice import check_probe, model_for
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.verdict import VERDICTS
from featuregap_rag.signals.reading import SIGNALS
from featuregap_rag.text.passages import join_passages

from ..data.rows import Row
from ..fitting.assessment import Assessment
from ..readings.examples import read_answers, readings_of
from ..readings.extraction import open_reader
from ..readings.framing import Framing

MIN_SCORED = 20
_LEVELS = (np.arange(50) + 0.5) / 50
_FALSE_ALARMS = 0.01  # over all measures together
_LEAST_DISTANCE = 0.2  # a long log makes any difference significant; a smaller one than this does not matter
_UNSCORED, _SIZE = "unscored_share", "distinct_contexts"


@dataclass(frozen=True)
class Shift:
    """`before` and `now` are medians. `distance` is the largest gap between the two cumulative distributions."""

    measure: str
    before: float
    now: float
    distance: float
    limit: float

    @property
    def has_moved(self) -> bool:
        return self.distance > self.limit


@dataclass(frozen=True)
class _Seen:
    row: Row
    answer: str
    uncertainty: float
    contributions: Mapping[str, float]


def traffic_of(
    assessment: Assessment, probe: Probe, left_out: Mapping[str, int], unlabelled: Sequence[tuple[Row, Result]] = ()
) -> dict[str, list[float]]:
    """What a probe keeps of its rows: quantiles only."""
    # A signal of a few numbers hardly overfits, and can take so few values that only the final probe's match a log's.
    final = probe.linear.contributions(readings_of(assessment.examples))
    few = [*VERDICTS, *(name for name, source in SIGNALS.items() if source.is_portable)]
    exact = {name: final[name] for name in few if name in final}
    contributions = {**assessment.contributions, **exact}
    seen = [
        _Seen(
            example.row,
            example.answer,
            assessment.uncertainty[index],
            {name: values[index] for name, values in contributions.items()},
        )
        for index, example in enumerate(assessment.examples)
    ]
    seen += _seen_by(probe, unlabelled)
    traffic = {name: np.quantile(values, _LEVELS).round(4).tolist() for name, values in _measures(seen).items()}
    unscored = sum(left_out.values()) + sum(not each.reading for _, each in unlabelled)
    return traffic | {_UNSCORED: [unscored / (unscored + len(seen))], _SIZE: [_distinct_contexts(seen)]}


def find_drift(rows: Sequence[Row], probe: Probe, model: Any = None, **loading: Any) -> list[Shift]:
    """The model loads only if some rows were not scored by this probe."""
    traffic = probe.info.traffic
    if _SIZE not in traffic:
        raise FeatureGapError("this probe keeps no record of its traffic; fit one with `featuregap calibrate`")
    if len(rows) < MIN_SCORED:
        raise FeatureGapError(f"too few rows to tell drift: {len(rows)}, where {MIN_SCORED} are needed")
    seen = _scored(rows, probe, model, loading)
    share, before = 1 - len(seen) / len(rows), traffic[_UNSCORED][0]
    noise = np.sqrt(max(share * (1 - share), before * (1 - before)) * (1 / len(rows) + 1 / traffic[_SIZE][0]))
    level = _FALSE_ALARMS / len(traffic)
    shifts = [Shift(_UNSCORED, before, share, abs(share - before), max(_LEAST_DISTANCE, norm.isf(level / 2) * noise))]
    if not seen:
        return shifts
    # Questions on one context are alike, so the contexts are what counts as a sample's size.
    noise = np.sqrt(1 / _distinct_contexts(seen) + 1 / traffic[_SIZE][0])
    limit = float(max(_LEAST_DISTANCE, kstwobign.isf(level) * noise))
    for name, values in _measures(seen).items():
        if known := traffic.get(name):
            distance = float(ks_2samp(known, np.round(values, 4), method="asymp").statistic)
            shifts.append(Shift(name, float(np.median(known)), float(np.median(values)), distance, limit))
    return shifts


def _scored(rows: Sequence[Row], probe: Probe, model: Any, loading: dict[str, Any]) -> list[_Seen]:
    seen, unread = [], []
    for row in rows:
        if row.score is None or (row.score.probe_id != probe.id and row.score.uncertainty is not None):
            unread.append(row)
        elif row.score.uncertainty is not None:
            seen.append(_Seen(row, row.answer or row.score.answer, row.score.uncertainty, row.score.contributions))
    if unread:
        reader = open_reader(model_for(model, probe), probe=probe, **loading)
        check_probe(reader.facts.name, reader.facts.fingerprint, probe)
        seen += _seen_by(probe, zip(unread, read_answers(unread, reader, Framing.of(probe)), strict=True))
    return seen


def _seen_by(probe: Probe, read: Iterable[tuple[Row, Result]]) -> list[_Seen]:
    scored = ((row, each.answer, probe.contributions(each.reading)) for row, each in read if each.reading)
    return [_Seen(row, answer, probe.uncertainty(shares), shares) for row, answer, shares in scored]


def _measures(seen: Sequence[_Seen]) -> dict[str, list[float]]:
    """Without the paper's features: each fold chooses its own layers for them, so no log could match their spread."""
    measures: dict[str, list[float]] = defaultdict(list)
    for each in seen:
        texts = {"question": each.row.question, "context": join_passages(each.row.context), "answer": each.answer}
        measures["uncertainty"].append(each.uncertainty)
        for name, text in texts.items():
            measures[f"{name}_characters"].append(len(text))
        for name in (*SIGNALS, *VERDICTS):
            if name in each.contributions:
                measures[f"{name}_signal"].append(each.contributions[name])
    return measures


def _distinct_contexts(seen: Sequence[_Seen]) -> int:
    """But a small knowledge base has few contexts however varied its questions are, hence the floor."""
    contexts = len({join_passages(each.row.context) for each in seen})
    return max(contexts, min(len(seen), MIN_SCORED))
