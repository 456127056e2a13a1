"""The exact checks on where a figure stands in the evidence: one that is a neighbour's, and one that was changed."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..text.answers.claims import Claim
from ..text.exact.findings import Check, Finding
from ..text.language import Language
from ..text.terms import Term
from .evidence import Evidence, evidence_of

_MOST_PLACES = 20  # of a number or a name; one that is commoner tells no row from another


def figure_findings(claims: Sequence[Claim], question: str, context: str) -> Iterator[Finding]:
    """Yield each figure of a claim for which the evidence has another in the same place."""
    evidence = evidence_of(question, context)
    decimal_mark = Language.of(question, context).decimal_mark
    asked = evidence.read(question, decimal_mark)
    asked_keys = {term.key for term in asked}
    asked_names = _names_among(asked, evidence)
    # A question with figures asks for sums on the user's own case, so new figures are left to the model.
    expects_new_figures = any(character.isdigit() for character in question)
    for claim in claims:
        if claim.kind == "code":
            continue
        terms = evidence.read(claim.text, decimal_mark)
        names = _names_among(terms, evidence) or asked_names
        said = asked_keys | {term.key for term in terms}
        for index, term in enumerate(terms):
            if term.number is None or not term.word[0].isdigit():
                continue
            is_in_evidence = term.key in evidence.places
            if is_in_evidence and len(names) == 1 and term.key not in asked_keys:
                check = Check.NEIGHBOUR
                shown = _own_number(term, names[0], said, evidence)
            elif not is_in_evidence and term.number and not expects_new_figures:
                check = Check.CHANGED_NUMBER
                shown = _number_between(terms, index, evidence)
            else:
                continue
            span = claim.excerpt[term.start : term.end].span
            if shown and span:
                reason = check.reason.format(said=term.word, shown=shown.word)
                yield Finding(check.name, check.weight, reason, span, claim.span)


def _number_between(terms: Sequence[Term], index: int, evidence: Evidence) -> Term | None:
    """Return a number of the evidence that has the same two words beside it as this one, not both stopwords."""
    for offsets in ((-1, 1), (1, 2), (-2, -1)):
        if index + offsets[0] < 0 or index + offsets[1] >= len(terms):
            continue
        beside = [terms[index + offset] for offset in offsets]
        if not any(term.is_content for term in beside):
            continue
        for anchor in evidence.places.get(beside[0].key, [])[:_MOST_PLACES]:
            place = anchor - offsets[0]
            is_inside = place >= 0 and max(place, place + offsets[1]) < len(evidence.terms)
            if is_inside and evidence.is_number[place] and evidence.terms[place + offsets[1]].key == beside[1].key:
                return evidence.terms[place]
    return None


def _names_among(terms: Sequence[Term], evidence: Evidence) -> list[str]:
    """Return the keys of the words that the evidence always writes with a capital, outside its headers."""
    keys = dict.fromkeys(term.key for term in terms if term.is_content and term.number is None)
    found = [key for key in keys if 0 < len(evidence.places.get(key, ())) <= _MOST_PLACES]
    return [key for key in found if evidence.is_name[evidence.places[key]].all()]


def _own_number(number: Term, name: str, said: set[str], evidence: Evidence) -> Term | None:
    """Return the number that the evidence has for this name in the same role, if the claim's is another thing's."""
    places = evidence.places.get(number.key, [])
    with_name = evidence.sentence[evidence.places[name]]
    if len(places) != 1 or evidence.sentence[places[0]] in with_name:
        return None
    (place,) = places
    other_names = np.flatnonzero(evidence.is_name & (evidence.sentence == evidence.sentence[place]))
    if not any(evidence.terms[other].key not in said for other in other_names):
        return None
    roles = _roles(place, evidence)
    if not evidence.column[place]:
        roles &= said
    candidates = np.flatnonzero(evidence.is_number & np.isin(evidence.sentence, with_name)).tolist()
    shared = {other: len(_roles(other, evidence) & roles) for other in candidates}
    most = max(shared.values(), default=0)
    alike = [evidence.terms[other] for other, count in shared.items() if count == most > 0]
    if len(alike) != 1 or alike[0].key in said:
        return None
    return alike[0]


def _roles(place: int, evidence: Evidence) -> set[str]:
    """Return what a number is of: its column or, in prose, the content words right beside it."""
    if evidence.column[place]:
        return {f"column {evidence.column[place]}"}
    beside = range(max(place - 2, 0), min(place + 2, len(evidence.terms)))
    in_sentence = (other for other in beside if evidence.sentence[other] == evidence.sentence[place])
    return {evidence.terms[other].key for other in in_sentence if other != place and evidence.is_content[other]}
