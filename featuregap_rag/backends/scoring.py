"""From a reading to the score that users see."""

from collections.abc import Sequence

from ..probe.probe import Probe
from ..score import Mode, Score
from ..signals.reading import Reading


def score_of(probe: Probe, reading: Reading, question: str, passages: Sequence[str], answer: str, mode: Mode) -> Score:
    contributions = probe.contributions(reading)
    uncertainty = probe.uncertainty(contributions)
    return Score(
        answer=answer,
        uncertainty=uncertainty,
        accepted=uncertainty < probe.info.threshold,
        status="scored",
        contributions=contributions,
        mode=mode,
        sentences=probe.sentences(reading, contributions) if probe.claims else [],
        **probe.label.model_dump(),
    )
