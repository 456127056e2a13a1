"""How the exact checks' findings ride in a reading, and what they add to the log-odds under any probe."""

import json
import math
from collections.abc import Sequence

import numpy as np

from ..text.answers.claims import Claim
from ..text.exact.checks import exact_findings
from ..text.exact.findings import CERTAIN, Finding
from .arithmetic import underived_findings
from .figures import figure_findings
from .reading import Reading

EXACT = "exact"  # the weight of the worst finding, and its name among a score's contributions
FINDINGS = "exact_findings"  # all of them, as the bytes of JSON, since a reading holds only arrays
_REJECTED = math.log(0.95 / 0.05)  # the least log-odds of an answer with a certain fault


def all_findings(claims: Sequence[Claim], question: str, context: str, earlier: Sequence[str] = ()) -> list[Finding]:
    """Run every exact check. `earlier` holds the user's earlier turns."""
    findings = [*exact_findings(claims, question, context, earlier), *figure_findings(claims, question, context)]
    found_at = {finding.span for finding in findings}
    underived = underived_findings(claims, question, context, earlier)
    return findings + [finding for finding in underived if finding.span not in found_at]


def as_reading(findings: Sequence[Finding]) -> Reading:
    """Return what the findings add to a reading: nothing, if there are none."""
    if not findings:
        return {}
    weight = max(finding.weight for finding in findings)
    encoded = json.dumps(findings).encode()
    return {EXACT: np.array([weight], np.float32), FINDINGS: np.frombuffer(encoded, np.uint8)}


def findings_in(reading: Reading) -> list[Finding]:
    """Return the findings that `as_reading` put into this reading."""
    if FINDINGS not in reading:
        return []
    stored = json.loads(reading[FINDINGS].tobytes())
    return [Finding(check, weight, reason, tuple(span), tuple(claim)) for check, weight, reason, span, claim in stored]


def exact_log_odds(readings: Sequence[Reading], log_odds: np.ndarray) -> np.ndarray:
    """Return what the exact checks add to each reading's log-odds. No fit changes it.

    A weak finding adds its weight. A certain one adds enough to reject the answer, however sure the probe was of it.
    """
    weights = np.array([reading[EXACT][0] if EXACT in reading else 0 for reading in readings], float)
    return np.where(weights >= CERTAIN, np.maximum(weights, _REJECTED - log_odds), weights)
