"""The measures of a word, a claim and a token, by name. Stored probes read them by position: never reorder them.

The nearness of two words in the context runs from 0, far away, to 1, in the same row or right beside one another.
"""

from typing import NamedTuple

import numpy as np


class WordMeasures(NamedTuple):
    """How one word of a claim stands in the context."""

    is_content: bool
    is_number: bool
    is_name: bool  # it has a capital, and does not open the claim
    is_negation: bool
    is_yes: bool
    is_found: bool  # a content word that the context has in some form
    is_found_as_written: bool
    is_asked: bool  # the question has it
    is_new: bool  # a content word that neither has
    is_new_number: bool
    can_be_worked_out: bool  # a new number that is a sum, difference, product or percentage of two others
    was_said: bool  # in an earlier claim
    rarity: float  # in the context

    copied_before: int  # how many of the three words before it stand before it in the context too
    copied_after: int
    breaks_a_copied_run: bool
    replaces_a_word: bool  # the context has another word between its neighbours
    is_inserted: bool  # its neighbours touch in the context

    # The rest are 0 unless `is_found`.
    nearness_to_claim: float = 0.0  # of its best place in the context, to the claim's words around it
    nearness_to_question: float = 0.0
    nearness_to_both: float = 0.0
    rival_lead_by_claim: float = 0.0  # how much nearer another word of its kind stands
    rival_lead_by_question: float = 0.0
    rival_lead_by_both: float = 0.0
    rival_lead_of_value: float = 0.0  # the same, if it is a number or a name
    adds_a_negation: bool = False
    drops_a_negation: bool = False


class ClaimMeasures(NamedTuple):
    """How a claim stands in the context. Its source is the place that it was most likely taken from."""

    source_nearness: float  # to the claim's words
    source_relevance_gap: float  # how far the source's sentence is behind the one nearest to the question, up to 0
    best_relevance: float  # the context's greatest nearness to the question's words
    question_found: float  # the share of the question's words that the context has
    question_repeated: float  # the share of them that the claim has
    log_added_words: float  # those that the question lacks
    new_share: float  # of its words, those that neither the question nor the context has
    is_negative: bool
    negation_differs: float  # from the source's sentence, times `source_nearness`
    question_is_denied: bool  # the sentence nearest to the question is negative
    goes_back: bool  # its source stands before that of the previous claim


class TokenMeasures(NamedTuple):
    """How sure the model was of the claims' tokens. Each array has one entry for each token."""

    opens_a_word: np.ndarray
    is_first: np.ndarray
    is_last: np.ndarray
    log_position: np.ndarray
    surprise: np.ndarray
    log_surprise: np.ndarray
    gap: np.ndarray  # in log-probability, to the token that the model would have written
    log_gap: np.ndarray
    previous_gap: np.ndarray
    best_probability: np.ndarray
    entropy: np.ndarray
    next_entropy: np.ndarray
    next_end_log_p: np.ndarray  # that the answer ends after it
