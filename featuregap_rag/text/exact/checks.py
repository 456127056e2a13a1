"""Runs every exact check on an answer's claims."""

from collections.abc import Sequence
from functools import lru_cache

from ..answers.claims import Claim
from ..language import Language
from .addresses import Addresses
from .dates import Dates
from .findings import Finding, Mismatch
from .names import Names, own_names
from .phones import Phones
from .quantities import Quantities

_LONGEST_QUOTE = 80  # characters of the answer or the evidence in a reason


class _Checks:
    """Each check indexes the evidence when a claim first needs it."""

    def __init__(self, evidence: str, language: Language) -> None:
        self.addresses = Addresses(evidence, language)
        self.phones = Phones(evidence)
        self.names = Names(evidence)
        self.quantities = Quantities(evidence, language)
        self.dates = Dates(self.quantities)


_checks_for = lru_cache(maxsize=4)(_Checks)  # a stream's sentences are checked one after another


def exact_findings(claims: Sequence[Claim], question: str, context: str, earlier: Sequence[str] = ()) -> list[Finding]:
    """Return what the claims get exactly wrong, in order. The question and the `earlier` ones are evidence too."""
    evidence = "\n\n".join([context, *earlier, question])
    checks = _checks_for(evidence, Language.of(question, context))
    decimal_mark = Language.of(question, " ".join(claim.text for claim in claims)).decimal_mark
    own = own_names(claims)
    findings = []
    previous = ""
    for claim in claims:
        mismatches = [*checks.addresses.check(claim, previous), *checks.names.check(claim, own)]
        if claim.kind != "code":  # numbers in code are example values
            mismatches += checks.phones.check(claim.text)
            mismatches += checks.quantities.check(claim.text, decimal_mark)
            mismatches += checks.dates.check(claim.text)
        previous = claim.text
        claim_span = claim.span
        for mismatch in mismatches:
            span = claim.excerpt[slice(*mismatch.span)].span
            if span:  # a table's header is checked in its own row only
                reason = _reason(mismatch, claim)
                findings.append(Finding(mismatch.check.name, mismatch.check.weight, reason, span, claim_span))
    return sorted(findings, key=lambda finding: finding.span)


def _reason(mismatch: Mismatch, claim: Claim) -> str:
    said = claim.text[slice(*mismatch.span)]
    return mismatch.check.reason.format(said=said[:_LONGEST_QUOTE], shown=mismatch.shown[:_LONGEST_QUOTE])
