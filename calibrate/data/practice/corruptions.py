"""Right and wrong answers made by rule. An id's part before the slash pairs those of the same form.

Each row seeds its own random numbers, so the order of the draws is part of the result.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from featuregap_rag.text.language import ENGLISH
from featuregap_rag.text.terms import terms_of
from featuregap_rag.text.words import Span, sentence_spans

from ..rows import Row
from . import Twins, reference_of

NAME_OR_NUMBER = re.compile(r"(?<=[a-z,] )(?:[A-Z][a-z]+(?: [A-Z][a-z]+)*|\d+(?:[.,]\d+)*)\b")
_NAME_IN_SENTENCE = re.compile(r"(?<=[a-z] )[A-Z][a-z]+")
_AUXILIARY = re.compile(r"(?<=\w )(?:is|are|was|were|will|must|may|should)(?= \w)")
_LONGEST_SENTENCE = 200  # characters
_SHORT_CONTEXT = 700  # characters
# Most swaps come from the same context, so that a word's mere presence there does not give them away.
_SAME_CONTEXT_SHARE = 0.7
_BROAD_QUESTIONS = (
    "Tell me about {}.",
    "What do the documents say about {}?",
    "Summarise the main points about {}.",
    "Give me an overview of {}",
    "What are the key facts on {}?",
    "what do i need to know about {}",
)
_VALUE_KINDS = ("invented", "elsewhere", "other_row", "arithmetic")
_OPPOSITE = {"yes": "No", "no": "Yes"}


def corrupted_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """Yield right and wrong answers for each row whose reference stands in a sentence of its context.

    The right answers are the bare value and that sentence.
    """
    all_sentences = [sentence for row in rows for sentence in short_sentences(row)]
    for row in rows:
        yield from _corruptions_of_row(row, all_sentences)


def _corruptions_of_row(row: Row, all_sentences: Sequence[str]) -> Iterator[Row]:
    rng = random.Random(row.id)
    reference = reference_of(row)
    sentences = short_sentences(row)
    with_reference = [sentence for sentence in sentences if reference in sentence]
    without_reference = [sentence for sentence in sentences if reference not in sentence]
    if not with_reference:
        return
    evidence = with_reference[0]
    start = evidence.index(reference)

    pool = sentences if rng.random() < _SAME_CONTEXT_SHARE else all_sentences
    substitute = _substitute_for(reference, pool, row, rng)
    right = replace(row, id=f"{row.id}/right", answer=evidence, correct=True)
    wrong_answers = []
    if substitute and NAME_OR_NUMBER.search(f"a {reference}"):
        bare = replace(row, id=f"{row.id}-bare/right", answer=reference, correct=True)
        yield bare
        yield _with_fault(bare, "swapped", (0, len(reference)), substitute)
        wrong_answers.append(_with_fault(right, "swapped", (start, start + len(reference)), substitute))
    negated = _negated(right)
    if negated:
        wrong_answers.append(negated)
    if without_reference:
        wrong_answers.append(_giving_nothing(right, "beside", rng.choice(without_reference)))
    if start > 0:
        wrong_answers.append(_giving_nothing(right, "cut", evidence[:start].rstrip()))

    if wrong_answers:
        yield right
        yield rng.choice(wrong_answers)


def corrupted_practice(pairs: Sequence[Twins]) -> Iterator[Row]:
    """Yield what the practice set's writers seldom wrote: answers that break off, copy, or only echo the question."""
    for twins in pairs:
        right = twins.right
        answer = _answer_of(right)
        reference = reference_of(right)
        rng = random.Random(right.id)
        draw = rng.random()
        if twins.wrong_kind in _VALUE_KINDS and draw < 0.2:
            opening = _before_first_fault(twins.wrong)
            if opening and answer.find(reference) >= len(opening):
                yield _giving_nothing(right, "cut", opening)
        elif twins.wrong_kind == "no_evidence" and draw < 0.5:
            yield _giving_nothing(twins.wrong, "copied", rng.choice(twins.wrong.context or [""]))
        elif twins.wrong_kind == "yes_no" and reference.casefold() in _OPPOSITE and len(answer) > len("Yes."):
            bare = replace(right, id=str(right.id).replace("/", "-bare/"), answer=f"{reference.capitalize()}.")
            yield bare
            yield _with_fault(bare, "flipped", (0, len(reference)), _OPPOSITE[reference.casefold()])
        elif draw > 0.98:
            yield _giving_nothing(right, "asked", right.question)
        elif draw > 0.95 and answer.startswith(("The ", "You ", "It ", "A ")):
            yield _giving_nothing(right, "begun", answer.split()[0])
        elif draw > 0.65 and twins.language == "en" and len(answer) < 100:
            negated = _negated(right)
            if negated:
                yield negated


def extractive_practice(pairs: Sequence[Twins]) -> Iterator[Row]:
    """Yield right answers that copy from short English documents, so that copying is not taken for a fault."""
    short = [twins.right for twins in pairs if twins.language == "en" and _has_short_context(twins.right)]
    for document, rows_of_document in groupby(short, lambda row: row.group):
        rng = random.Random(document)
        rows = list(rows_of_document)
        sentences = [sentence for sentence in short_sentences(rows[0]) if "|" not in sentence]  # no rows of tables
        if len(sentences) > 2:
            yield from _broad_answers(rows[0], sentences, rng)
        yield from _quoting_answers(rows[0], _quotes_by_question(rows, sentences), rng)


def _broad_answers(row: Row, sentences: Sequence[str], rng: random.Random) -> Iterator[Row]:
    """Yield the document's first sentences as the answer to a broad question, then a copy with a number changed."""
    names = Counter(_NAME_IN_SENTENCE.findall(" ".join([*sentences, row.question])))
    topic = max(names, key=names.__getitem__, default="this")
    question = rng.choice(_BROAD_QUESTIONS).format(topic)
    separator = rng.choice([" ", "\n- "])
    answer = separator.join(sentences[: rng.randint(2, len(sentences))])
    right = replace(row, id=f"{row.group}-broad/right", question=question, answer=answer)
    yield right

    numbers = list(re.finditer(r"\b\d+\b", answer))
    if numbers:
        number = rng.choice(numbers)
        changed = int(number[0]) + rng.choice([1, 2, 5, 10])
        yield _with_fault(right, "changed", number.span(), str(changed))


def _quotes_by_question(rows: Sequence[Row], sentences: Sequence[str]) -> dict[str, str]:
    """Return the sentence that answers each question, where just one holds its reference."""
    quotes = {}
    for row in rows:
        reference = reference_of(row)
        holding = [sentence for sentence in sentences if re.search(rf"\b{re.escape(reference)}", sentence)]
        if len(holding) == 1 and len(reference) > 3:
            quotes[row.question] = holding[0]
    return quotes


def _quoting_answers(row: Row, quotes: dict[str, str], rng: random.Random) -> Iterator[Row]:
    """Yield two quotes for two questions at once, a sentence for one question, and a whole passage for another."""
    questions = sorted(quotes)
    all_differ = len(set(quotes.values())) == len(quotes)
    if len(questions) > 1 and all_differ:
        both = rng.sample(questions, 2)
        answer = " ".join(quotes[question] for question in both)
        yield replace(row, id=f"{row.group}-both/right", question=" ".join(both), answer=answer)
    if questions:
        yield replace(row, id=f"{row.group}-quoted0/right", question=questions[0], answer=quotes[questions[0]])
    if len(questions) > 1:
        passage = next(passage for passage in row.context or [] if quotes[questions[1]] in passage)
        yield replace(row, id=f"{row.group}-quoted1/right", question=questions[1], answer=passage)


def short_sentences(row: Row) -> list[str]:
    """Return the context's sentences that end in a full stop and are short enough to serve as an answer."""
    sentences = []
    for passage in row.context or []:
        for start, end in sentence_spans(passage):
            sentence = passage[start:end]
            if sentence.endswith((".", "。")) and len(sentence) <= _LONGEST_SENTENCE:
                sentences.append(sentence)
    return sentences


def _with_fault(right: Row, kind: str, span: Span, text: str) -> Row:
    """Return a wrong copy of the row, in which `text` takes the place of the span and is marked as the fault."""
    start, end = span
    answer = _answer_of(right)
    changed = answer[:start] + text + answer[end:]
    return replace(right, id=_id_of(right, kind), answer=changed, correct=False, faults=[(start, start + len(text))])


def _giving_nothing(row: Row, kind: str, answer: str) -> Row:
    """Return a wrong copy of the row, with an answer that claims nothing false but does not answer."""
    return replace(row, id=_id_of(row, kind), answer=answer, correct=False, faults=[])


def _negated(right: Row) -> Row | None:
    """Return a copy with "not" after the first auxiliary; None if there is none, or the answer says yes or no."""
    answer = _answer_of(right)
    verb = _AUXILIARY.search(answer)
    if not verb or any(term.is_negation or term.is_yes for term in terms_of(answer, ENGLISH)):
        return None
    return _with_fault(right, "negated", (verb.end(), verb.end()), " not")


def _substitute_for(reference: str, sentences: Sequence[str], row: Row, rng: random.Random) -> str | None:
    """Return a number for a number and a name for anything else, sharing no word with the question or a reference."""
    taken_words = set(re.findall(r"\w+", " ".join([row.question, *(row.references or [])])))
    candidates = []
    for sentence in sentences:
        for value in NAME_OR_NUMBER.findall(sentence):
            is_same_kind = value[0].isdigit() == reference[0].isdigit()
            if is_same_kind and taken_words.isdisjoint(re.findall(r"\w+", value)):
                candidates.append(value)
    return rng.choice(candidates) if candidates else None


def _before_first_fault(wrong: Row) -> str:
    if not wrong.faults:
        return ""
    start, _ = wrong.faults[0]
    return _answer_of(wrong)[:start].rstrip()


def _has_short_context(row: Row) -> bool:
    return sum(len(passage) for passage in row.context or []) < _SHORT_CONTEXT


def _id_of(row: Row, kind: str) -> str:
    """Return the id of a copy of the row, which shares the part before the slash."""
    family, _, _ = str(row.id).rpartition("/")
    return f"{family}/{kind}"


def _answer_of(row: Row) -> str:
    return row.answer or ""
