"""From a reading to the score that users see."""

from collections.abc import Sequence

from ..probe.probe import Probe
from ..score import Mode, Score
from ..signals.reading import Reading
from ..text.sources import explained


def score_of(probe: Probe, reading: Reading, question: str, passages: Sequence[str], answer: str, mode: Mode) -> Score:
    verdict = probe.claims(reading) if probe.claims else None
    contributions = probe.contributions(reading, verdict)
    uncertainty = probe.uncertainty(contributions)
    score = Score(
        answer=answer,
        uncertainty=uncertainty,
        accepted=uncertainty < probe.info.threshold,
        status="scored",
        contributions=contributions,
        mode=mode,
        sentences=probe.sentences(verdict, contributions, answer) if verdict else [],
        **probe.label.model_dump(),
    )
    return explained(score, question, passages)
