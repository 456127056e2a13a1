"""Finds the question and the passages in messages that an app wrote with a prompt of its own."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from ..words import Span
from . import marks
from .asking import after_examples, is_only_a_question, question_span
from .evidence import inferred, located
from .history import history_of
from .packed import packed_question, unpacked
from .prompt import Message, Place, Prompt

_CLOSING_TAG = re.compile(r"\s*</\w+>")
LONGEST_PROMPT = 2_000_000  # characters; a longer one is not parsed


def find_prompt(
    messages: Sequence[Message],
    question: str | None = None,
    passages: Sequence[str] | None = None,
    unmarked_in: Collection[str] = ("system", "developer", "user"),
) -> Prompt | None:
    """Return the question and the passages, or None unless both are there.

    What the caller knows is looked for as it is; the rest is told by its form. Text that nothing marks as context
    counts only in messages of the roles `unmarked_in`.
    """
    if sum(len(message["content"]) for message in messages) > LONGEST_PROMPT:
        return None
    asked = _question(messages, question)
    if asked is None:
        return None
    turn = _latest_turn(messages)
    regions = _evidence_regions(messages, turn, asked)
    history = _history(messages[: min(asked.message, turn)])
    if passages is None:
        earlier = " ".join(message["content"] for message in history)
        found = inferred(messages, regions, asked, earlier, unmarked_in)
        if not found and all(message["role"] != "tool" for message in messages[turn:]):
            found = inferred(messages, _last_results(messages[:turn]), asked, earlier, ())
    else:
        found = located(messages, regions, passages)
    if not found:
        return None

    content = messages[asked.message]["content"]
    holds_passages = any(place.message == asked.message for place in found)
    if not (question or holds_passages) and is_only_a_question(content):
        asked = Place(asked.message, *marks.trimmed(content, 0, len(content)))
    return Prompt(
        question=_asked(content, (asked.start, asked.end)),
        passages=tuple(passages or found.values()),
        messages=[dict(message) for message in messages],
        asked_at=asked,
        shown_at=_one_for_each_message(found),
        history=history,
    )


def _evidence_regions(messages: Sequence[Message], turn: int, asked: Place) -> list[Place]:
    """Return where passages may stand: not in the model's own words, nor in what an earlier question came with."""
    regions = []
    for index, message in enumerate(messages):
        is_standing = message["role"] in ("system", "developer")
        if not is_standing and (message["role"] == "assistant" or index < turn):
            continue
        if index == asked.message:
            regions += _beside(message["content"], asked)
        else:
            regions.append(Place(index, 0, len(message["content"])))
    return regions


def _one_for_each_message(places: Iterable[Place]) -> tuple[Place, ...]:
    """Return for each message the stretch from its first place to its last."""
    stretches = []
    for index, group in groupby(sorted(places), lambda place: place.message):
        own = list(group)
        stretches.append(Place(index, own[0].start, max(place.end for place in own)))
    return tuple(stretches)


def _latest_turn(messages: Sequence[Message]) -> int:
    """Return where the latest exchange begins: after the last reply that the user then spoke to."""
    for index in reversed(range(_user_indices(messages)[-1])):
        if messages[index]["role"] == "assistant" and not messages[index].get("tool_calls"):
            return index + 1
    return 0


def _user_indices(messages: Sequence[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if message["role"] == "user"]


def _last_results(messages: Sequence[Message]) -> list[Place]:
    """Return the tools' results of the last exchange that had any, from which a follow-up may be answered."""
    results: list[Place] = []
    for index in reversed(range(len(messages))):
        if messages[index]["role"] == "tool":
            results.append(Place(index, 0, len(messages[index]["content"])))
        elif messages[index]["role"] == "user" and results:
            break
    return results[::-1]


def question_in(text: str) -> str:
    """Return what a user's message asks, without any passages and instructions that an app put around it."""
    if len(text) > LONGEST_PROMPT or is_only_a_question(text):
        return text.strip()
    span = question_span(text)
    return _asked(text, span) if span else text.strip()


def _question(messages: Sequence[Message], known: str | None) -> Place | None:
    """Return the last place of the known question; without one, that of the question in the last user's message."""
    users = _user_indices(messages)
    known = (known or "").strip()
    for index in reversed(users if known else users[-1:]):
        content = messages[index]["content"]
        span = _known_span(content, known) if known else question_span(content)
        if span:
            return Place(index, *span)
    return None


def _known_span(text: str, question: str) -> Span | None:
    """Return where the question stands: where the message's form puts it, or else where it comes last."""
    by_form = question_span(text)
    if by_form and _asked(text, by_form) == question:
        return by_form
    start = text.find(question, *by_form) if by_form else -1
    if start < 0:
        start = text.rfind(question)
    if start < 0:
        return None
    return start, start + len(question)


def _asked(text: str, span: Span) -> str:
    """Return the question at this span, without JSON's escapes."""
    question = text[slice(*span)]
    return unpacked(f'"{question}"') if packed_question(text) else question


def _beside(text: str, asked: Place) -> list[Place]:
    """Return a message's text before and after the question, without its label and the solved examples."""
    label_start = _label_start(text, asked)
    closing = _CLOSING_TAG.match(text, asked.end)
    before = Place(asked.message, min(after_examples(text), label_start), label_start)
    after = Place(asked.message, closing.end() if closing else asked.end, len(text))
    return [before, after]


def _label_start(text: str, asked: Place) -> int:
    """Return where the question's label or tag starts, or the question itself if it has none."""
    before = text[: asked.start].rstrip()
    line_start = before.rfind("\n") + 1
    for pattern in (marks.QUESTION_LABEL, marks.QUESTION_TAG, marks.LOOSE_QUESTION_LABEL):
        for label in pattern.finditer(text, line_start, asked.end):
            if label.end() == len(before):
                return label.start()
    return asked.start


def _history(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Return the earlier turns, each question without the passages that it came with."""
    turns = history_of(message for message in messages if message["role"] in ("user", "assistant"))
    for turn in turns:
        span = question_span(turn["content"]) if turn["role"] == "user" else None
        if span:
            turn["content"] = _asked(turn["content"], span)
    return turns
