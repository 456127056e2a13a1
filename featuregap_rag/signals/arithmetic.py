"""The exact check on a figure that the evidence lacks: whether it can be worked out from the figures that are there."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..text.answers.claims import Claim
from ..text.exact.findings import Check, Finding
from ..text.exact.units import SHARE, unit_at_start
from ..text.language import Language
from ..text.terms import Term
from .evidence import evidence_of

_MOST_OPERANDS = 40  # from more, nearly any figure can be worked out
_MOST_OPERANDS_FOR_TWO_STEPS = 12
_LARGEST_COUNT = 10  # up to here, a figure may count things that the evidence only lists
_LONGEST_UNIT = 20  # characters
_JOINING = re.compile(r"[A-Za-z:/#=_-]")
_FACTORS = (2, 7, 12, 24, 60, 1000)  # for halves and doubles, and between the usual units


def underived_findings(
    claims: Sequence[Claim], question: str, context: str, earlier: Sequence[str]
) -> Iterator[Finding]:
    """Yield each new figure that simple arithmetic does not give, from the evidence and the figures before it."""
    evidence = evidence_of(question, context)
    decimal_mark = Language.of(question, context).decimal_mark
    asked = evidence.read(" ; ".join([*earlier, question]), decimal_mark)
    known = {term.number for term in [*evidence.terms, *asked] if _is_quantity(term)}
    for claim in claims:
        if claim.kind == "code":
            continue
        for term in evidence.read(claim.text, decimal_mark):
            if not 0 < len(known) <= _MOST_OPERANDS:
                return
            if not _is_quantity(term) or term.key in evidence.places or term.number in known:
                continue
            span = claim.excerpt[term.start : term.end].span
            if span and _is_figure(term, claim.text):
                is_share = _is_share(term, claim.text, evidence.language)
                if not _follows(term, is_share, np.array(list(known))):
                    check = Check.UNDERIVED
                    yield Finding(check.name, check.weight, check.reason.format(said=term.word), span, claim.span)
            known.add(term.number)


def _is_quantity(term: Term) -> bool:
    return bool(term.number) and not math.isnan(term.number or 0)


def _is_figure(term: Term, text: str) -> bool:
    """Tell a figure in digits from a small count, and from a part of a date, a time, an address or inline code."""
    assert term.number is not None
    is_joined = _JOINING.fullmatch(text[term.start - 1 : term.start]) or text[term.end :].startswith(("-", "/"))
    is_code = text.count("`", 0, term.start) % 2
    if is_joined or is_code:
        return False
    is_count = term.number <= _LARGEST_COUNT and term.number % 1 == 0
    return term.word[0].isdigit() and not is_count and not term.meaning


def _is_share(term: Term, text: str, language: Language) -> bool:
    units, _ = unit_at_start(text[term.end : term.end + _LONGEST_UNIT].lstrip(), language)
    return any(unit.kind == SHARE for unit in units)


def _follows(figure: Term, is_share: bool, operands: np.ndarray) -> bool:
    """Tell whether a step or two of arithmetic on the operands gives the figure, as far as it was rounded."""
    first = operands[:, None]
    second = operands[None, :]
    share = first * second / 100
    results = [
        first + second,
        first - second,
        first * second,
        first / second,
        share,
        first + share,
        first - share,
        first * np.array(_FACTORS),
        first / np.array(_FACTORS),
    ]
    if is_share:
        ratios = [first / second, first / (first + second), abs(first - second) / second]
        results += [100 - first, *(100 * ratio for ratio in ratios)]
    if len(operands) <= _MOST_OPERANDS_FOR_TWO_STEPS:
        third = operands[:, None, None]
        results += [first + second + third, first * second + third, (first - second) * third]
    return any((abs(result - figure.number) <= figure.step / 2 + 1e-9).any() for result in results)
