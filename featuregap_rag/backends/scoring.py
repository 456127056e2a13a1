"""From a reading to the score that users see."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from ..probe.probe import Probe, probability
from ..score import Mode, Score, Sentence
from ..signals.exact import EXACT, findings_in
from ..signals.reading import Reading
from ..text.answers.paired_marks import with_paired_marks
from ..text.exact.findings import CERTAIN, Finding
from ..text.sources import explained

_MOST_REASONS = 3  # for one claim


def score_of(
    probe: Probe,
    reading: Reading,
    question: str,
    passages: Sequence[str],
    answer: str,
    mode: Mode,
    sentences: Sequence[Sentence] = (),
) -> Score:
    """Return the score of a reading. A probe that reads answers whole needs its `sentences` given."""
    verdict = probe.claims(reading) if probe.claims else None
    contributions = probe.contributions(reading, verdict)
    uncertainty = probe.uncertainty(contributions)
    if verdict:
        sentences = probe.sentences(verdict, contributions, answer)
    score = Score(
        answer=answer,
        uncertainty=uncertainty,
        accepted=uncertainty < probe.info.threshold,
        status="scored",
        contributions=contributions,
        mode=mode,
        sentences=list(sentences),
        **probe.label.model_dump(),
    )
    score = _with_findings(score, findings_in(reading))
    return explained(_with_paired_marks(score), question, passages)


def _with_paired_marks(score: Score) -> Score:
    """Widen each claim that begins or ends inside a link, a code span or an emphasis."""
    spans = [(sentence.start, sentence.end) for sentence in score.sentences]
    widened = with_paired_marks(score.answer, spans)
    sentences = []
    for sentence, span, (start, end) in zip(score.sentences, spans, widened, strict=True):
        doubtful = [(start, end)] if sentence.doubtful == [span] else sentence.doubtful
        sentences.append(sentence.model_copy(update={"start": start, "end": end, "doubtful": doubtful}))
    return score.model_copy(update={"sentences": sentences})


def _with_findings(score: Score, findings: Sequence[Finding]) -> Score:
    """Mark each finding in its sentence, and raise that sentence. The worst one rises as far as the answer did."""
    if not findings:
        return score
    assert score.uncertainty is not None
    added = score.contributions[EXACT]
    known = [sentence.uncertainty for sentence in score.sentences] or [_raised(score.uncertainty, -added)]
    worst = min(_raised(max(known), added), score.uncertainty)

    sentences = list(score.sentences)
    for index, own in _by_sentence(findings, score.sentences).items():
        if isinstance(index, int):
            sentences[index] = _marked(sentences[index], own, score.uncertainty)
        else:  # the probe gave this claim no score of its own
            unread = Sentence(start=index[0], end=index[1], uncertainty=min(known))
            sentences.append(_marked(unread, own, score.uncertainty))
    culprit = max(range(len(sentences)), key=lambda index: sentences[index].uncertainty)
    if sentences[culprit].uncertainty < worst:
        sentences[culprit] = sentences[culprit].model_copy(update={"uncertainty": worst})
    return score.model_copy(update={"sentences": sorted(sentences, key=lambda sentence: sentence.start)})


def _by_sentence(
    findings: Sequence[Finding], sentences: Sequence[Sentence]
) -> dict[int | tuple[int, int], list[Finding]]:
    """Group the findings by the index of their sentence or, where no sentence holds one, by the span of its claim."""
    ends = [sentence.end for sentence in sentences]
    groups: dict[int | tuple[int, int], list[Finding]] = defaultdict(list)
    for finding in findings:
        key: int | tuple[int, int] = finding.claim
        for start, end in (finding.claim, finding.span):
            index = bisect_right(ends, start)
            if index < len(sentences) and sentences[index].start < end:
                key = index
        groups[key].append(finding)
    return groups


def _marked(sentence: Sentence, findings: Sequence[Finding], answer_uncertainty: float) -> Sentence:
    findings = sorted(findings, key=lambda finding: -finding.weight)
    uncertainty = answer_uncertainty
    if findings[0].weight < CERTAIN:
        uncertainty = min(_raised(sentence.uncertainty, findings[0].weight), answer_uncertainty)
    doubtful: list[tuple[int, int]] = []
    for start, end in sorted(finding.span for finding in findings):
        if not doubtful or doubtful[-1][1] <= start:
            doubtful.append((start, end))
    others = [
        span for span in sentence.doubtful if not any(span[0] < end and start < span[1] for start, end in doubtful)
    ]
    reasons = list(dict.fromkeys(finding.reason for finding in findings))[:_MOST_REASONS]
    return Sentence(
        start=min(sentence.start, doubtful[0][0]),
        end=max(sentence.end, doubtful[-1][1]),
        uncertainty=max(uncertainty, sentence.uncertainty),
        doubtful=sorted(doubtful + others),
        reason="; ".join(reasons),
    )


def _raised(uncertainty: float, log_odds: float) -> float:
    if uncertainty in (0, 1):
        return uncertainty
    return probability(math.log(uncertainty / (1 - uncertainty)) + log_odds)
