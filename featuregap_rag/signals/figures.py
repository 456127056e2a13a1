"""The exact checks on where a figure stands in the evidence: one that is a neighbour's, and one that was changed."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..text.answers.claims import Claim
from ..text.exact.findings import Check, Finding
from ..text.language import Language
from ..text.terms import Term
from .evidence import Evidence, evidence_of

_MOST_PLACES = 20  # of a number or a name; one that is commoner tells no row from another


def neighbour_findings(claims: Sequence[Claim], question: str, context: str) -> Iterator[Finding]:
    """Yield each number that the evidence gives for another thing, while it has one like it for the claim's own."""
    evidence = evidence_of(question, context)
    decimal_mark = Language.of(question, context).decimal_mark
    asked = evidence.read(question, decimal_mark)
    for claim in claims:
        if claim.kind == "code":
            continue
        terms = evidence.read(claim.text, decimal_mark)
        names = _names_among(terms, evidence) or _names_among(asked, evidence)
        said = {term.key for term in [*terms, *asked]}
        numbers = [term for term in terms if term.number is not None and term.word[0].isdigit()]
        for number in numbers if len(names) == 1 else []:
            is_asked = any(term.key == number.key for term in asked)
            own = None if is_asked else _own_number(number, names[0], said, evidence)
            span = claim.excerpt[number.start : number.end].span
            if own and span:
                reason = Check.NEIGHBOUR.reason.format(said=number.word, shown=own.word)
                yield Finding(Check.NEIGHBOUR.name, Check.NEIGHBOUR.weight, reason, span, claim.span)


def changed_number_findings(claims: Sequence[Claim], question: str, context: str) -> Iterator[Finding]:
    """Yield each figure that the evidence lacks, where it has another between the same words.

    A question with figures asks for sums on the user's own case, so it is left to the model.
    """
    if any(character.isdigit() for character in question):
        return
    evidence = evidence_of(question, context)
    decimal_mark = Language.of(question, context).decimal_mark
    for claim in claims:
        terms = evidence.read(claim.text, decimal_mark) if claim.kind != "code" else []
        for index, term in enumerate(terms):
            if not term.number or not term.word[0].isdigit() or term.key in evidence.places:
                continue
            shown = _number_between(terms, index, evidence)
            span = claim.excerpt[term.start : term.end].span
            if shown and span:
                reason = Check.CHANGED_NUMBER.reason.format(said=term.word, shown=shown.word)
                yield Finding(Check.CHANGED_NUMBER.name, Check.CHANGED_NUMBER.weight, reason, span, claim.span)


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
