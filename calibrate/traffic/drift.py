"""Whether traffic has moved away from what a probe was calibrated on, or from a log's start. Needs no labels."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from featuregap_rag.engine.task import Result
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.choice import check_probe, model_for
from featuregap_rag.probe.fingerprint import LOGPROBS, digest
from featuregap_rag.probe.probe import Probe
from featuregap_rag.text.language import Language
from featuregap_rag.text.passages import join_passages
from featuregap_rag.text.words import content_stems, share_found

from ..data.rows import Row
from ..fitting.assessment import Assessment
from ..readings.examples import read_answers, readings_of
from ..readings.extraction import open_reader
from ..readings.framing import Framing
from .shifts import Sample, Shift, compare, compare_shares, least_sign_of_a_tail

MIN_ROWS = 20
_MIN_GROUPS = 10
# If half of retrieval breaks, the share of rows in a tail grows from 0.1 to about 0.55. To say "no drift", a growth
# well below that must have been enough for an alarm.
_MUST_NOTICE = 0.33
_UNSCORED = "unscored_share"
_UNCERTAINTY = "uncertainty"
_OVERLAP = "question_overlap"
_AS_FITTED = "uncertainty_as_fitted"
_CONTEXTS = "distinct_contexts"


class _Measure(NamedTuple):
    false_alarms: float  # its share of the chance of a false alarm
    tolerance: float  # a smaller change does not matter
    is_relative: bool = False  # the tolerance is a share of the median


_MEASURES = {
    _UNCERTAINTY: _Measure(0.01, 0.03),
    _OVERLAP: _Measure(0.01, 0.03),
    "question_characters": _Measure(0.001, 0.1, is_relative=True),
    "context_characters": _Measure(0.001, 0.1, is_relative=True),
    "answer_characters": _Measure(0.001, 0.1, is_relative=True),
}
_UNSCORED_FALSE_ALARMS = 0.002

Samples = dict[str, Sample]


class Seen(NamedTuple):
    row: Row
    answer: str
    uncertainty: float | None  # None where no comparable score is known


@dataclass(frozen=True)
class Drift:
    shifts: list[Shift]
    rows: int  # how many of the latest were compared
    against: str  # with what, in words
    is_sensitive: bool  # the samples are large enough to have shown half of retrieval breaking

    @property
    def moved(self) -> list[str]:
        return [shift.measure for shift in self.shifts if shift.has_moved]

    @property
    def verdict(self) -> bool | None:
        """Whether there is drift, or None with too little data to tell."""
        if self.moved:
            return True
        return False if self.is_sensitive else None


def find_drift(rows: Iterable[Row], probe: Probe | None = None, last: int = 1000, **loading: Any) -> Drift:
    """Compare the `last` rows with what `probe` was calibrated on or, without such a probe, with the first rows.

    `loading` has `model`, `device` and `dtype`. The model loads only for rows that `probe` did not score.
    """
    rest = iter(rows)
    first = list(islice(rest, last))
    both_ends = [*first, *deque(rest, maxlen=last)]
    if not both_ends:
        raise FeatureGapError("too little data to tell drift: there are no rows")
    writer = Counter(row.writer for row in both_ends[-last:]).most_common(1)[0][0]
    if probe and writer:
        probe = probe.for_writer(writer)
        if probe.info.writer != writer and probe.info.model != LOGPROBS:
            probe = None  # the shipped probe scored these
    both_ends = [row for row in both_ends if row.writer == writer]

    if probe and probe.info.calibrated and _CONTEXTS in probe.info.traffic:
        latest = both_ends[-last:]
        _check_enough(len(latest), MIN_ROWS)
        now = samples_of(_seen(latest, probe, loading), len(latest))
        return drift_between(_stored_samples(probe.info.traffic), now, len(latest), "the probe's calibration")
    _check_enough(len(both_ends), 2 * MIN_ROWS)
    count = min(last, len(both_ends) // 2)
    _check_enough(count, MIN_ROWS)
    probe_id = next((row.score.probe_id for row in reversed(both_ends) if row.score), None)
    ends = both_ends[:count], both_ends[-count:]
    before, now = (samples_of(_seen(end, probe, loading) if probe else _logged(end, probe_id), count) for end in ends)
    return drift_between(before, now, count, f"the log's first {count:,} rows")


def drift_between(before: Samples, now: Samples, rows: int, against: str) -> Drift:
    """Compare each measure that both samples have."""
    shifts = [compare_shares(_UNSCORED, before[_UNSCORED], now[_UNSCORED], _UNSCORED_FALSE_ALARMS)]
    is_sensitive = False
    for name, measure in _MEASURES.items():
        if name not in before or name not in now:
            continue
        tolerance = measure.tolerance
        if measure.is_relative:
            tolerance *= float(np.median(before[name].values))
        shift = compare(name, before[name], now[name], tolerance, measure.false_alarms)
        if name == _UNCERTAINTY and shift.has_moved and _AS_FITTED in before:
            # Fresh rows score as the calibration's did out of fold, but those very rows as they were fitted.
            as_fitted = compare(name, before[_AS_FITTED], now[name], tolerance, measure.false_alarms)
            shift = shift if as_fitted.has_moved else as_fitted
        shifts.append(shift)
        if name in (_UNCERTAINTY, _OVERLAP):
            is_sensitive |= least_sign_of_a_tail(before[name], now[name], measure.false_alarms) <= _MUST_NOTICE
    return Drift(shifts, rows, against, is_sensitive)


def samples_of(seen: Sequence[Seen], rows: int) -> Samples:
    """Return each measure's values. `seen` are the scored ones among so many `rows`."""
    samples = {_UNSCORED: Sample(np.array([1 - len(seen) / rows]), rows)}
    groups = _groups(seen)
    measured = [_measures(answer) for answer in seen]
    for name in _MEASURES:
        known = [at for at, measures in enumerate(measured) if measures[name] is not None]
        if known:
            samples[name] = Sample.of([measured[at][name] for at in known], [groups[at] for at in known])
    return samples


def traffic_of(
    assessment: Assessment, probe: Probe, left_out: Mapping[str, int], unlabelled: Sequence[tuple[Row, Result]] = ()
) -> dict[str, list[float]]:
    """Return what a probe keeps of its rows to tell drift by: quantiles and counts, and no text."""
    examples = assessment.examples
    others = _scored_by(probe, unlabelled)
    out_of_fold = zip(examples, assessment.uncertainty, strict=True)
    seen = [Seen(example.row, example.answer, uncertainty) for example, uncertainty in out_of_fold] + others
    samples = samples_of(seen, len(examples) + sum(left_out.values()) + len(unlabelled))
    if len(unlabelled) >= MIN_ROWS:  # only scored rows are labelled, so the rest tell this share better
        samples[_UNSCORED] = Sample(np.array([1 - len(others) / len(unlabelled)]), len(unlabelled))
    as_fitted: list[Any] = [
        *expit(probe.linear.logits(readings_of(examples))),
        *(answer.uncertainty for answer in others),
    ]
    samples[_AS_FITTED] = Sample.of(as_fitted, _groups(seen))
    traffic = {_CONTEXTS: [float(len(set(_groups(seen))))]}
    for name, sample in samples.items():
        traffic[name] = sample.values.tolist() if name == _UNSCORED else sample.quantiles
        traffic[f"{name}_size"] = [round(sample.size, 1)]
    return traffic


def _stored_samples(traffic: Mapping[str, list[float]]) -> Samples:
    """A measure without a size of its own is worth as many values as there were contexts."""
    names = [name for name in (*_MEASURES, _UNSCORED, _AS_FITTED) if traffic.get(name)]
    return {name: Sample(np.array(traffic[name]), traffic.get(f"{name}_size", traffic[_CONTEXTS])[0]) for name in names}


def _check_enough(count: int, needed: int) -> None:
    if count < needed:
        raise FeatureGapError(f"too little data to tell drift: too few rows, {count} where {needed} are needed")


def _logged(rows: Sequence[Row], probe_id: str | None) -> list[Seen]:
    """Return the answers that were scored, each with its uncertainty if this probe gave it."""
    seen = []
    for row in rows:
        if row.score is None:
            seen.append(Seen(row, row.answer or "", None))
        elif row.score.uncertainty is not None:
            by_the_probe = row.score.probe_uncertainty if row.score.judged else row.score.uncertainty
            uncertainty = by_the_probe if row.score.probe_id == probe_id else None
            seen.append(Seen(row, row.answer or row.score.answer, uncertainty))
    return seen


def _seen(rows: Sequence[Row], probe: Probe, loading: Mapping[str, Any]) -> list[Seen]:
    """Return the answers that were scored. Those that another probe scored, or none, are read again."""
    logged = _logged(rows, probe.id)
    unread = [answer.row for answer in logged if answer.uncertainty is None]
    seen = [answer for answer in logged if answer.uncertainty is not None]
    if not unread:
        return seen
    model = model_for(loading.get("model"), probe)
    reader = open_reader(model, device=loading.get("device"), dtype=loading.get("dtype"), probe=probe)
    check_probe(reader.facts.name, reader.facts.fingerprint, probe)
    return seen + _scored_by(probe, zip(unread, read_answers(unread, reader, Framing.of(probe)), strict=True))


def _scored_by(probe: Probe, read: Iterable[tuple[Row, Result]]) -> list[Seen]:
    scored = ((row, result) for row, result in read if result.reading)
    return [Seen(row, result.answer, probe.uncertainty(probe.contributions(result.reading))) for row, result in scored]


def _measures(seen: Seen) -> dict[str, Any]:
    context = join_passages(seen.row.context)
    return {
        _UNCERTAINTY: seen.uncertainty,
        _OVERLAP: _overlap(seen.row.question, context),
        "question_characters": len(seen.row.question),
        "context_characters": len(context),
        "answer_characters": len(seen.answer),
    }


def _overlap(question: str, context: str) -> float | None:
    """Return the share of the question's words that the context holds. It falls when retrieval breaks."""
    language = Language.of(question, context)
    asked = set(content_stems(question, language))
    if not asked:
        return None
    return share_found(asked, set(content_stems(context, language)))


def _groups(seen: Sequence[Seen]) -> list[str]:
    """Questions on one context are alike. But a small knowledge base has few contexts, however varied they are."""
    contexts = [digest(answer.row.context) for answer in seen]
    questions = [digest(answer.row.question) for answer in seen]
    for groups in (contexts, questions):
        if len(set(groups)) >= _MIN_GROUPS:
            return groups
    return [str(number) for number in range(len(seen))]
