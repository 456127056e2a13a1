"""Finds the question and the passages in messages that an app wrote with a prompt of its own."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, groupby

from ..language import Language
from ..passages import PASSAGE_SEPARATOR
from ..words import Span, content_stems
from . import marks, showing
from .asking import after_examples, is_only_a_question, question_span
from .history import history_of
from .packed import packed_passages, packed_question, packed_results, unpacked
from .prompt import Message, Place, Prompt

_NEAR, _LONGEST_ORDER, _LONGEST_LABEL = 1000, 300, 40  # characters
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
    users = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not (users and (asked := _question(messages, users, question))):
        return None
    turn, content = _turn(messages), messages[asked.message]["content"]
    # The model's own words are never evidence, and neither is what an earlier question came with.
    rooms = [
        Place(index, *span)
        for index, message in enumerate(messages)
        if message["role"] in ("system", "developer") or (message["role"] != "assistant" and index >= turn)
        for span in _beside(message["content"], asked if index == asked.message else None)
    ]
    history = _history(messages[: min(asked.message, turn)])
    if passages is None:
        earlier = " ".join(message["content"] for message in history)
        found = _inferred(messages, rooms, asked, earlier, unmarked_in)
        if not found and all(message["role"] != "tool" for message in messages[turn:]):
            found = _inferred(messages, _last_results(messages[:turn]), asked, earlier, ())
    else:
        located = list(_located(messages, rooms, passages))
        found = dict(located) if len(located) == len(passages) else {}
    if not found:
        return None
    if not question and all(each.message != asked.message for each in found) and is_only_a_question(content):
        asked = Place(asked.message, *marks.trimmed(content, 0, len(content)))
    by_message = (list(some) for _, some in groupby(sorted(found), lambda each: each.message))
    return Prompt(
        question=_asked(content, (asked.start, asked.end)),
        passages=tuple(passages or found.values()),
        messages=[dict(message) for message in messages],
        asked_at=asked,
        shown_at=tuple(some[0]._replace(end=max(each.end for each in some)) for some in by_message),
        history=history,
    )


def _turn(messages: Sequence[Message]) -> int:
    """Where the latest exchange begins: after the last reply that the user then spoke to."""
    last = max(index for index, message in enumerate(messages) if message["role"] == "user")
    replies = (
        at for at, each in enumerate(messages[:last]) if each["role"] == "assistant" and not each.get("tool_calls")
    )
    return max(replies, default=-1) + 1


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


def _question(messages: Sequence[Message], users: list[int], known: str | None) -> Place | None:
    if known and (known := known.strip()):
        for index in reversed(users):
            content, told = messages[index]["content"], question_span(messages[index]["content"])
            if told and _asked(content, told) == known:
                return Place(index, *told)
            if (start := content.find(known, told[0]) if told and known in content[slice(*told)] else -1) < 0:
                start = content.rfind(known)
            if start >= 0:
                return Place(index, start, start + len(known))
        return None
    span = question_span(messages[users[-1]]["content"])
    return span and Place(users[-1], *span)


def _asked(text: str, span: Span) -> str:
    return unpacked(f'"{text[slice(*span)]}"') if packed_question(text) else text[slice(*span)]


def _beside(text: str, asked: Place | None) -> list[Span]:
    """A message's text without the question, its label and the solved examples before it."""
    if asked is None:
        return [(0, len(text))]
    before = text[: asked.start].rstrip()
    patterns = marks.QUESTION_LABEL, marks.QUESTION_TAG, marks.LOOSE_QUESTION_LABEL
    labels = (each for pattern in patterns for each in pattern.finditer(text, before.rfind("\n") + 1, asked.end))
    start = next((each.start() for each in labels if each.end() == len(before)), asked.start)
    closing = re.compile(r"\s*</\w+>").match(text, asked.end)
    return [(min(after_examples(text), start), start), (closing.end() if closing else asked.end, len(text))]


def _located(messages: Sequence[Message], rooms: list[Place], passages: Sequence[str]) -> Iterator[tuple[Place, str]]:
    """A prompt may hold a passage as JSON or Python prints it. It mostly follows the one before."""
    rest: list[Place] = []
    for passage in passages:
        forms = passage, json.dumps(passage, ensure_ascii=False)[1:-1], json.dumps(passage)[1:-1], repr(passage)[1:-1]
        near = (
            (room._replace(end=min(room.end, room.start + len(form) + _NEAR)), form) for form in forms for room in rest
        )
        for room, form in chain(near, ((room, form) for form in forms for room in rooms)):
            if (at := messages[room.message]["content"].find(form, room.start, room.end)) >= 0:
                yield Place(room.message, at, at + len(form)), passage
                rest = [
                    each._replace(start=at + len(form))
                    for each in rooms
                    if each.message == room.message and each.start <= at < each.end
                ]
                break
        else:
            return


def _inferred(
    messages: Sequence[Message], rooms: list[Place], asked: Place, earlier: str, unmarked_in: Collection[str]
) -> dict[Place, str]:
    """Tool results; or else what is marked as context; or else whatever is on the question's subject."""
    texts = {room.message: messages[room.message]["content"] for room in rooms}
    results = [room for room in rooms if messages[room.message]["role"] == "tool"]
    found: dict[Place, str] = {}
    is_marked = bool(results)
    for index in [room.message for room in results] or texts:
        if (spans := (packed_results if results else packed_passages)(texts[index])) is not None:
            found |= {Place(index, *span): unpacked(texts[index][slice(*span)]) for span in spans}
            is_marked = True
        elif results and not marks.NOTHING_FOUND.fullmatch(texts[index]):
            found |= _read(texts, index, showing.paragraphs(texts[index], 0, len(texts[index])))
    if is_marked:
        return {place: text for place, text in found.items() if not marks.NOTHING_FOUND.fullmatch(text)}
    rooms = [Place(at, *span) for at, *room in rooms for span in showing.without_asides(texts[at], *room)]
    marked = [(at, spans) for at, *room in rooms if (spans := showing.marked(texts[at], *room)) is not None]
    question = texts.get(asked.message, "")[asked.start : asked.end]
    open_rooms = [room for room in rooms if messages[room.message]["role"] in unmarked_in]
    for index, spans in marked or [(at, showing.unmarked(texts[at], *room)) for at, *room in open_rooms]:
        own = {place: text for place, text in _read(texts, index, spans).items() if not _repeats(text, question)}
        if not all(_holds_nothing(text) for text in own.values()):
            found |= own
    if marked:
        return found
    context = PASSAGE_SEPARATOR.join(text for text in found.values() if not _holds_nothing(text))
    language = Language.of(question, context)
    is_off_subject = set(content_stems(f"{question} {earlier}", language)).isdisjoint(content_stems(context, language))
    return {} if is_off_subject else found


def _read(texts: dict[int, str], index: int, spans: list[Span]) -> dict[Place, str]:
    return {Place(index, *span): texts[index][slice(*span)].strip() for span in spans}


def _holds_nothing(text: str) -> bool:
    is_brief = max(map(len, text.splitlines()), default=0) < _LONGEST_ORDER
    return (is_brief and showing.is_speech(text)) or bool(marks.NOTHING_FOUND.fullmatch(text))


def _repeats(text: str, question: str) -> bool:
    """Long prompts ask before the passages and again after them."""
    return text.endswith(question) and len(text) < len(question) + _LONGEST_LABEL


def _history(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Earlier questions without the passages that they came with."""
    turns = history_of(message for message in messages if message["role"] in ("user", "assistant"))
    for turn in turns:
        if turn["role"] == "user" and (span := question_span(turn["content"])):
            turn["content"] = _asked(turn["content"], span)
    return turns
