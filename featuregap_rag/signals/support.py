"""How each word of a claim stands in the context, and whether it stands there near the same words.

A value from the wrong row or the wrong sentence is copied like the right one. What gives it away is that another value
stands nearer to the words of the claim and the question. Needs nothing of the model.
"""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from ..text.language import Language
from ..text.terms import Term
from .evidence import Evidence, evidence_of
from .measures import ClaimMeasures, WordMeasures

WORD_MEASURES = len(WordMeasures._fields)
CLAIM_MEASURES = len(ClaimMeasures._fields)
_NEIGHBOURS = 6  # words on either side that a word is read with
_RUN = 3  # words on either side that may have been copied with it, and before it that may deny it
_OPERANDS = 16  # numbers of the context that a result may be worked out from


class Support(NamedTuple):
    """A claim's words, the measures of each, and the measures of the whole."""

    terms: list[Term]
    of_words: list[WordMeasures]
    of_claim: ClaimMeasures


def word_support(question: str, context: str, claims: Sequence[str]) -> Iterator[Support]:
    """Yield the support that the context gives each claim, in order."""
    evidence = evidence_of(question, context)
    asked = _Question(question, evidence)
    decimal_mark = Language.of(question, " ".join(claims)).decimal_mark
    previous_sentence = 0
    said: set[str] = set()
    for claim in claims:
        terms = evidence.read(claim, decimal_mark)
        keys = _content_keys(terms)
        nearness = evidence.nearness_to_all(keys)
        source = int((nearness + 0.01 * asked.relevance).argmax())
        sentence = evidence.sentence[source]
        is_negative = any(term.is_negation for term in terms)
        added = keys - asked.keys
        of_claim = ClaimMeasures(
            source_nearness=nearness[source],
            source_relevance_gap=asked.relevance[evidence.sentence == sentence].max() - asked.best_relevance,
            best_relevance=asked.best_relevance,
            question_found=asked.share_found,
            question_repeated=len(keys & asked.keys) / max(len(asked.keys), 1),
            log_added_words=np.log1p(len(added)),
            new_share=sum(key not in evidence.places for key in added) / max(len(keys), 1),
            is_negative=is_negative,
            negation_differs=(is_negative != evidence.in_negative_sentence[source]) * nearness[source],
            question_is_denied=asked.is_denied,
            goes_back=sentence < previous_sentence,
        )
        of_words = [_word_measures(terms, index, evidence, asked, said) for index in range(len(terms))]
        yield Support(terms, of_words, of_claim)
        previous_sentence = sentence
        said |= keys


class _Question:
    """The question's words, and where the context speaks of them."""

    def __init__(self, question: str, evidence: Evidence) -> None:
        terms = evidence.read(question, Language(evidence.language.asked_in).decimal_mark)
        self.keys = _content_keys(terms)
        self.relevance = evidence.nearness_to_all(self.keys)
        self.best_relevance = self.relevance.max()
        self.share_found = sum(key in evidence.places for key in self.keys) / max(len(self.keys), 1)
        self.is_denied = evidence.in_negative_sentence[self.relevance.argmax()]
        self.is_unasked = np.array([term.key not in self.keys for term in evidence.terms])
        self._results = self._arithmetic(terms, evidence)

    def can_work_out(self, number: float) -> bool:
        """Tell whether one step of arithmetic gives this number, to two decimals."""
        return bool((np.abs(self._results - number) < 0.006).any())

    def _arithmetic(self, terms: Sequence[Term], evidence: Evidence) -> np.ndarray:
        """Return all that two numbers give, among the question's and those nearest to it in the context."""
        given = [term.number for term in terms if term.number is not None][:_OPERANDS]
        places = np.flatnonzero(evidence.is_number)
        nearest = places[np.argsort(-self.relevance[places], kind="stable")[:_OPERANDS]]
        column = np.array([*given, *(evidence.terms[place].number for place in nearest)], float)[:, None]
        row = column.T
        return np.stack([column + row, column - row, column * row, column * row / 100]).ravel()


def _word_measures(
    terms: Sequence[Term], index: int, evidence: Evidence, asked: _Question, said: Set[str]
) -> WordMeasures:
    term = terms[index]
    key = term.key
    is_in_context = key in evidence.places
    is_new = term.is_content and not is_in_context and key not in asked.keys
    before = tuple(other.key for other in terms[max(index - _RUN, 0) : index])
    after = tuple(other.key for other in terms[index + 1 : index + 1 + _RUN])
    copied_before = sum((*before[start:], key) in evidence.runs for start in range(len(before)))
    around = (*before[-1:], *after[:1])
    measures = WordMeasures(
        is_content=term.is_content,
        is_number=term.number is not None,
        is_name=term.is_capital and term.is_content and term.start > 0,
        is_negation=term.is_negation,
        is_yes=term.is_yes,
        is_found=is_in_context and term.is_content,
        is_found_as_written=term.word in evidence.words,
        is_asked=key in asked.keys,
        is_new=is_new,
        is_new_number=is_new and term.number is not None,
        can_be_worked_out=is_new and term.number is not None and asked.can_work_out(term.number),
        was_said=key in said,
        rarity=evidence.rarity(key) if is_in_context else 0.0,
        copied_before=copied_before,
        copied_after=sum((key, *after[: last + 1]) in evidence.runs for last in range(len(after))),
        breaks_a_copied_run=before in evidence.runs and not copied_before,
        replaces_a_word=around in evidence.frames and (around[0], key, around[1]) not in evidence.runs,
        is_inserted=around in evidence.runs,
    )
    if not measures.is_found:
        return measures
    return _with_nearness(measures, terms, index, evidence, asked)


def _with_nearness(
    measures: WordMeasures, terms: Sequence[Term], index: int, evidence: Evidence, asked: _Question
) -> WordMeasures:
    """Add how near a word that was found stands to the claim and the question, and how near its rivals stand."""
    term = terms[index]
    places = evidence.places[term.key]
    neighbours = terms[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
    with_claim = evidence.nearness_to_all(_content_keys(neighbours) - {term.key})
    with_question = asked.relevance
    if measures.is_asked:
        with_question = evidence.nearness_to_all(asked.keys - {term.key})
    with_both = (with_claim + with_question) / 2

    is_name = term.is_capital and index > 0
    if measures.is_number:
        is_of_its_kind = evidence.is_number
    elif is_name:
        is_of_its_kind = evidence.is_capital
    else:
        is_of_its_kind = evidence.is_content
    is_rival = is_of_its_kind & asked.is_unasked
    is_rival[places] = True  # so that no lead is below 0

    nearness_to_claim = with_claim[places].max()
    nearness_to_question = with_question[places].max()
    nearness_to_both = with_both[places].max()
    rival_lead_by_both = with_both[is_rival].max() - nearness_to_both
    is_negated = any(other.is_negation for other in terms[max(index - _RUN, 0) : index])
    was_negated = evidence.is_negated[places[with_both[places].argmax()]]
    return measures._replace(
        nearness_to_claim=nearness_to_claim,
        nearness_to_question=nearness_to_question,
        nearness_to_both=nearness_to_both,
        rival_lead_by_claim=with_claim[is_rival].max() - nearness_to_claim,
        rival_lead_by_question=with_question[is_rival].max() - nearness_to_question,
        rival_lead_by_both=rival_lead_by_both,
        rival_lead_of_value=rival_lead_by_both * (measures.is_number or is_name),
        adds_a_negation=is_negated and not was_negated,
        drops_a_negation=was_negated and not is_negated,
    )


def _content_keys(terms: Sequence[Term]) -> set[str]:
    return {term.key for term in terms if term.is_content}
