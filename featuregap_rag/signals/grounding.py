"""Whether the answer's own words stand in the context, and near the question's. Needs nothing of the model."""

from collections.abc import Set
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..text.language import Language
from ..text.words import content_stems, sentence_relevance, sentence_spans, share_found, words_of
from .trace import Trace

_OPENS_YES_OR_NO = frozenset({"is", "are", "was", "were", "do", "does", "did", "can", "has", "have"})


class _Context:
    """The stems of a context's sentences, and each sentence's relevance to the question."""

    def __init__(self, question: str, context: str) -> None:
        language = Language.of(question, context)
        sentences = sentence_relevance(question, context) or [((0, 0), 0.0)]
        words = words_of(context.casefold())
        self.sentences = [set(content_stems(context[start:end], language)) for (start, end), _ in sentences]
        self.relevance = np.array([share for _, share in sentences])
        self.stems = set().union(*self.sentences)
        self.pairs = set(pairwise(words))
        self.length = len(words)

    def share_by_sentence(self, stems: Set[str]) -> np.ndarray:
        """Return the share of these stems in each sentence."""
        return np.array([share_found(stems, sentence) for sentence in self.sentences])


_context_of = lru_cache(maxsize=1)(_Context)  # an answer's sentences are read one after another


def grounding(trace: Trace) -> np.ndarray:
    """Return the measures of word overlap. Stored probes read them by position."""
    context = _context_of(trace.question, trace.context)
    language = trace.language
    asked = set(content_stems(trace.question, language))
    answered = set(content_stems(trace.answer, language))
    added = answered - asked
    added_names = _names(trace.answer, language) - asked
    added_by_sentence = context.share_by_sentence(added)
    source = (added_by_sentence + 0.01 * context.relevance).argmax()  # which the answer was most likely taken from
    answer_pairs = set(pairwise(word.casefold() for word in words_of(trace.answer)))
    question_words = words_of(trace.question.casefold())
    sentence_shares = []
    for start, end in sentence_spans(trace.answer):
        stems = set(content_stems(trace.answer[start:end], language))
        sentence_shares.append(share_found(stems - asked, context.stems))
    measures = {
        "question_found": share_found(asked, context.stems),
        "question_names_found": share_found(_names(trace.question, language), context.stems),
        "log_question_missing": np.log1p(len(asked - context.stems)),
        "best_relevance": context.relevance.max(),
        "added_found": share_found(added, context.stems),
        "added_names_found": share_found(added_names, context.stems),
        "log_added_missing": np.log1p(len(added - context.stems)),
        "worst_sentence_found": min(sentence_shares, default=1.0),
        "pairs_found": share_found(answer_pairs, context.pairs),
        "added_in_one_sentence": added_by_sentence.max(),
        "source_relevance": context.relevance[source],
        "source_relevance_gap": context.relevance.max() - context.relevance[source],
        "added_in_a_relevant_sentence": (added_by_sentence * context.relevance).max(),
        "answer_in_one_sentence": context.share_by_sentence(answered).max(),
        "question_repeated": share_found(asked, answered),
        "adds_nothing": not added,
        "adds_a_name": bool(added_names),
        "asks_yes_or_no": bool(question_words) and question_words[0] in _OPENS_YES_OR_NO,
        "asks_for_a_choice": "or" in question_words,
        "log_context_length": np.log1p(context.length),
    }
    return np.array(list(measures.values()), float)


def _names(text: str, language: Language) -> set[str]:
    """Return the stems of capitalised words and numbers, which a paraphrase leaves as they are."""
    names = {language.stem(word) for word in words_of(text) if word[0].isupper() or word[0].isdigit()}
    return names.intersection(content_stems(text, language))
