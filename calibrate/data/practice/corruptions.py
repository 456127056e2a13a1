"""Right and wrong answers made by rule. An id's part before the slash pairs those of the same form."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from featuregap_rag.text.language import ENGLISH
from featuregap_rag.text.terms import terms_of
from featuregap_rag.text.words import sentence_spans

from ..rows import Row
from . import Twins

NAME_OR_NUMBER = re.compile(r"(?<=[a-z,] )(?:[A-Z][a-z]+(?: [A-Z][a-z]+)*|\d+(?:[.,]\d+)*)\b")
_AUXILIARY = re.compile(r"(?<=\w )(?:is|are|was|were|will|must|may|should)(?= \w)")
_LONGEST_SENTENCE, _SHORT_CONTEXT = 200, 700  # characters
_BROAD = (
    "Tell me about {}.",
    "What do the documents say about {}?",
    "Summarise the main points about {}.",
    "Give me an overview of {}",
    "What are the key facts on {}?",
    "what do i need to know about {}",
)
_VALUE_KINDS = ("invented", "elsewhere", "other_row", "arithmetic")


def corrupted_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """For each row whose reference stands in a sentence of its context: the bare value, and that sentence."""
    everything = [sentence for row in rows for sentence in short_sentences(row)]
    for row in rows:
        chance, reference, sentences = random.Random(row.id), _reference(row), short_sentences(row)
        if not (evidence := next((sentence for sentence in sentences if reference in sentence), None)):
            continue
        # Most swaps come from the same context, so that a word's mere presence there does not give them away.
        rival = _rival(reference, sentences if chance.random() < 0.7 else everything, row, chance)
        is_value = bool(rival and NAME_OR_NUMBER.search(f"a {reference}"))
        if is_value:
            bare = replace(row, id=f"{row.id}-bare/right", answer=reference, correct=True)
            yield from (bare, _with(bare, "swapped", 0, len(reference), rival))
        right, at = replace(row, id=f"{row.id}/right", answer=evidence, correct=True), evidence.index(reference)
        others = [sentence for sentence in sentences if reference not in sentence]
        wrong = [
            _with(right, "swapped", at, at + len(reference), rival) if is_value else None,
            _negated(right),
            _giving_nothing(right, "beside", chance.choice(others)) if others else None,
            _giving_nothing(right, "cut", evidence[:at].rstrip()) if at else None,
        ]
        if made := [each for each in wrong if each]:
            yield from (right, chance.choice(made))


def corrupted_practice(pairs: Sequence[Twins]) -> Iterator[Row]:
    """What the practice set's writers seldom wrote: answers that break off, copy, or only echo the question."""
    for twins in pairs:
        right, wrong, chance = twins.right, twins.wrong, random.Random(twins.right.id)
        reference, draw = _reference(right), chance.random()
        if twins.wrong_kind in _VALUE_KINDS and draw < 0.2:
            opening = _answer(wrong)[: (wrong.faults or [(0, 0)])[0][0]].rstrip()
            if opening and _answer(right).find(reference) >= len(opening):
                yield _giving_nothing(right, "cut", opening)
        elif twins.wrong_kind == "no_evidence" and draw < 0.5:
            yield _giving_nothing(wrong, "copied", chance.choice(wrong.context or [""]))
        elif twins.wrong_kind == "yes_no" and reference.casefold() in ("yes", "no") and len(_answer(right)) > 4:
            bare = replace(right, id=str(right.id).replace("/", "-bare/"), answer=f"{reference.capitalize()}.")
            yield from (bare, _with(bare, "flipped", 0, len(reference), "No" if len(reference) == 3 else "Yes"))
        elif draw > 0.98:
            yield _giving_nothing(right, "asked", right.question)
        elif draw > 0.95 and _answer(right).startswith(("The ", "You ", "It ", "A ")):
            yield _giving_nothing(right, "begun", _answer(right).split()[0])
        elif draw > 0.65 and twins.language == "en" and len(_answer(right)) < 100 and (negated := _negated(right)):
            yield negated


def extractive_practice(pairs: Sequence[Twins]) -> Iterator[Row]:
    """Right answers that copy, so that copying is not taken for a fault: to a broad question, and to two at once."""
    short = (
        each for each in pairs if each.language == "en" and sum(map(len, each.right.context or [])) < _SHORT_CONTEXT
    )
    for name, found in groupby(short, lambda each: each.right.group):
        chance, twins = random.Random(name), list(found)
        row, sentences = twins[0].right, [each for each in short_sentences(twins[0].right) if "|" not in each]
        names = Counter(re.findall(r"(?<=[a-z] )[A-Z][a-z]+", " ".join([*sentences, row.question])))
        if len(sentences) > 2:
            question = chance.choice(_BROAD).format(names.most_common(1)[0][0] if names else "this")
            answer = chance.choice([" ", "\n- "]).join(sentences[: chance.randint(2, len(sentences))])
            yield (right := replace(row, id=f"{name}-broad/right", question=question, answer=answer))
            if numbers := list(re.finditer(r"\b\d+\b", answer)):
                number = chance.choice(numbers)
                yield _with(right, "changed", *number.span(), str(int(number[0]) + chance.choice([1, 2, 5, 10])))
        quoted = {}
        for each in twins:
            reference = _reference(each.right)
            holding = [one for one in sentences if re.search(rf"\b{re.escape(reference)}", one)]
            if len(holding) == 1 and len(reference) > 3:
                quoted[each.right.question] = holding[0]
        if len(set(quoted.values())) == len(quoted) > 1:
            asked = chance.sample(sorted(quoted), 2)
            yield replace(
                row, id=f"{name}-both/right", question=" ".join(asked), answer=" ".join(quoted[each] for each in asked)
            )
        for place, question in enumerate(sorted(quoted)[:2]):
            passage = next(each for each in row.context or [] if quoted[question] in each)
            yield replace(
                row,
                id=f"{name}-quoted{place}/right",
                question=question,
                answer=passage if place else quoted[question],
            )


def _with(right: Row, kind: str, start: int, end: int, text: str) -> Row:
    answer = _answer(right)[:start] + text + _answer(right)[end:]
    return replace(_giving_nothing(right, kind, answer), faults=[(start, start + len(text))])


def _giving_nothing(right: Row, kind: str, answer: str) -> Row:
    return replace(right, id=f"{str(right.id).rpartition('/')[0]}/{kind}", answer=answer, correct=False, faults=[])


def _negated(right: Row) -> Row | None:
    verb = _AUXILIARY.search(_answer(right))
    if not verb or any(term.is_negation or term.is_yes for term in terms_of(_answer(right), ENGLISH)):
        return None
    return _with(right, "negated", verb.end(), verb.end(), " not")


def short_sentences(row: Row) -> list[str]:
    found = (passage[start:end] for passage in row.context or [] for start, end in sentence_spans(passage))
    return [sentence for sentence in found if sentence.endswith((".", "。")) and len(sentence) <= _LONGEST_SENTENCE]


def _rival(reference: str, sentences: Sequence[str], row: Row, chance: random.Random) -> str:
    """A number for a number and a name for anything else, sharing no word with the question or a reference."""
    taken = set(re.findall(r"\w+", " ".join([row.question, *(row.references or [])])))
    found = [
        each
        for sentence in sentences
        for each in NAME_OR_NUMBER.findall(sentence)
        if each[0].isdigit() == reference[0].isdigit() and taken.isdisjoint(re.findall(r"\w+", each))
    ]
    return chance.choice(found) if found else ""


def _answer(row: Row) -> str:
    return row.answer or ""


def _reference(row: Row) -> str:
    return (row.references or [""])[0]
