"""Right and corrupted answers of one and several sentences, made from a row's context and references."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from featuregap_rag.text.words import sentence_spans

_NAME_OR_NUMBER = re.compile(r"(?<=[a-z,] )(?:[A-Z][a-z]+(?: [A-Z][a-z]+)*|\d+(?:[.,]\d+)*)\b")
_LONGEST_SENTENCE = 240  # characters
_OPENINGS = ("", "", "According to the context, ", "Based on the passages: ", "The answer is: ")


def made_answers(rows: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """For each row whose reference stands in a sentence of its context: a right and a wrong answer of the same form."""
    everything = [sentence for row in rows for sentence in _sentences(row)]
    for row in rows:
        chance, reference = random.Random(row["id"]), row["references"][0]
        sentences = _sentences(row)
        evidence = next((sentence for sentence in sentences if reference in sentence), None)
        # Half of the swaps come from the same context, so that a word's mere presence there does not give them away.
        sources = sentences if chance.random() < 0.5 else everything
        rival = _rival(reference, sources, row, chance) or _rival(reference, everything, row, chance)
        if not (evidence and rival):
            continue
        swapped, opening = evidence.replace(reference, rival), chance.choice(_OPENINGS)
        pairs = [chance.choice([(reference, rival), (evidence, swapped)])]
        if others := [sentence for sentence in sentences if sentence != evidence]:
            asides = chance.sample(others, min(len(others), chance.randint(1, 3)))
            foreign = chance.choice([sentence for sentence in everything if sentence not in sentences])
            fault = chance.choice([[swapped, *asides], [evidence, *asides[1:], foreign]])
            pairs.append((" ".join([evidence, *asides]), " ".join(fault)))
        for right, wrong in pairs:
            yield {**row, "answer": opening + right, "correct": True}
            yield {**row, "answer": opening + wrong, "correct": False}


def _sentences(row: dict[str, Any]) -> list[str]:
    found = (passage[start:end] for passage in row["context"] for start, end in sentence_spans(passage))
    return [sentence for sentence in found if sentence.endswith(".") and len(sentence) <= _LONGEST_SENTENCE]


def _rival(reference: str, sentences: Sequence[str], row: dict[str, Any], chance: random.Random) -> str | None:
    """A number for a number and a name for anything else, sharing no word with the question or a reference."""
    taken = set(re.findall(r"\w+", " ".join([row["question"], *row["references"]])))
    found = [
        each
        for sentence in sentences
        for each in _NAME_OR_NUMBER.findall(sentence)
        if each[0].isdigit() == reference[0].isdigit() and taken.isdisjoint(re.findall(r"\w+", each))
    ]
    return chance.choice(found) if found else None
