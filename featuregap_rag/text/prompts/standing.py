"""The operator's standing facts in a system prompt, such as a support address or the opening hours."""

import re
from collections.abc import Iterator

from ..words import sentence_spans
from . import marks, showing
from .asides import without_asides

_SPECIFIC = re.compile(r"\d|\w@\w|://|(?<=[a-z,] )[A-Z][a-z]")  # a number, an address or a name
_ABOUT_THE_WORK = re.compile(
    r"(?i)\b(?:answer|respon[sd]|repl(?:y|ies)|question|quer(?:y|ies)|context|cit(?:e|ation)|sentence"
    r"|tools?\b|tasks?\b|steps?\b|to-?dos?\b|objective|conversation|json|thought|final message|tokens?\b)"
)
_ADDRESS = re.compile(r"\w@\w|://|\d\d")
_SAMPLE = re.compile(r"(?i)\b(?:(?<![@./-])examples?(?![.-]\w)|samples?|e\.g|for instance|beispiele?|ejemplos?)\b|示例")
_WRAPPED_LINE = re.compile(r"(?<=[a-z,]) ?\n *(?=[a-z]+\b(?!:))")
_BULLET = re.compile(r"\W*\d{1,2}[.)]")
_LONGEST_BARE_ORDER = 6  # words


def standing_facts(text: str) -> str:
    """Return the sentences that state something, without sample answers, pasted turns and orders on how to answer."""
    sentences = []
    for start, end in without_asides(text, 0, len(text)):
        for paragraph in _without_samples(text[start:end]):
            unwrapped = _WRAPPED_LINE.sub(" ", paragraph)
            sentences += [unwrapped[first:last] for first, last in sentence_spans(unwrapped)]
    return "\n".join(filter(_states_something, sentences))


def _without_samples(text: str) -> Iterator[str]:
    """Yield each paragraph up to any sample in it. A heading or a lead-in announces the samples that follow it."""
    in_sample_section = False
    is_announced = False
    for paragraph in marks.PARAGRAPH.findall(text):
        sample = _SAMPLE.search(paragraph)
        if paragraph.startswith("#"):
            in_sample_section = bool(_SAMPLE.search(paragraph.partition("\n")[0]))
        is_exchange = marks.ANSWER_LABEL.search(paragraph) and _has_asker(paragraph)
        if not (in_sample_section or is_announced or is_exchange):
            yield paragraph[: sample.start()] if sample else paragraph
        is_announced = bool(sample) and paragraph.rstrip().endswith((":", "："))


def _has_asker(paragraph: str) -> bool:
    return bool(marks.QUESTION_LABEL.search(paragraph) or marks.LOOSE_QUESTION_LABEL.search(paragraph))


def _states_something(sentence: str) -> bool:
    bullet = _BULLET.match(sentence)
    if bullet:
        sentence = sentence[bullet.end() :].strip()
    if not sentence or sentence.endswith((":", "：")) or re.fullmatch(r"#.*|</?\w+>", sentence):
        return False
    if _ABOUT_THE_WORK.search(sentence):
        states_a_number = re.search(r"\d", sentence) and not showing.is_speech(sentence)
        return bool(states_a_number or _ADDRESS.search(sentence))
    if _SPECIFIC.search(sentence):
        return True
    if marks.INSTRUCTION.match(sentence) or sentence.startswith("The user "):
        return False
    return not marks.SPEECH.match(sentence) or len(sentence.split()) > _LONGEST_BARE_ORDER
