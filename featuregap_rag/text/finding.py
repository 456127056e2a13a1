"""Finds the question and the passages in messages that an app wrote with a prompt of its own."""

import json
import re
from collections.abc import Iterator, Sequence

from .history import history_of
from .language import Language
from .passages import PASSAGE_SEPARATOR
from .prompt import Message, Place, Prompt
from .words import Span, content_stems

_QUESTION = r"(?:(?:user|customer|original|the|my)(?:'s)? )?(?:question|query|q|frage|pregunta|вопрос|问题)(?: is)?"
_CONTEXT = (
    r"(?:\w+ ){0,2}(?:context|documents?|passages?|sources?|excerpts?|notes|results|information|knowledge(?: base)?"
    r"|kontext|quellen|dokumente|contexto|contexte|documentos|контекст|документы)|上下文|已知信息|参考资料|资料"
)


def _tagged(name: str) -> re.Pattern[str]:
    return re.compile(rf"<({name})(?: [^<>]{{0,200}})?>", re.IGNORECASE)


def _labelled(name: str) -> re.Pattern[str]:
    return re.compile(rf"^(?:[*\[ ]{{0,3}}(?:{name})[*\]]{{0,2}} ?[:：]\**|#+ (?:{name}):? *$)", re.I | re.MULTILINE)


_QUESTION_TAG, _CONTEXT_TAG = _tagged(r"\w{0,9}(?:question|query)"), _tagged(rf"\w{{0,12}}(?:{_CONTEXT}|docs?)")
_QUESTION_LABEL, _CONTEXT_LABEL = _labelled(_QUESTION), _labelled(_CONTEXT)
_CUE = _labelled(r"(?:\w+ )?(?:answer|response|instructions?|rules)|a|antwort|respuesta|réponse|ответ|回答|答案")
_FENCE = re.compile(r'^ *(?:-{3,}|={3,}|"{3}|`{3}) *$', re.MULTILINE)
_PARAGRAPH = re.compile(r"\S.*(?:\n *\S.*)*")
_ASKING_LINE = re.compile(r"^.*[?？] *$", re.MULTILINE)
# A paragraph that speaks to the model is no evidence.
_INSTRUCTION = re.compile(
    r"(?i)\W*(?:you are|you're|your (?:task|job)|du bist|eres|ты|вы|你是|请)"
    r"|.{0,400}\b(?:answer|reply|respond|cite|beantworte|antworte|responde|ответь|отвечай)\b|.{0,200}回答"
)
_LONGEST_QUESTION = 2000


def find_prompt(
    messages: Sequence[Message], question: str | None = None, passages: Sequence[str] | None = None
) -> Prompt | None:
    """None unless both are there. What the caller knows is looked for as it is; the rest is told by its form."""
    users = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not (users and (asked := _question(messages, users, question))):
        return None
    turn = _turn(messages)
    # The model's own words are never evidence, and neither is what an earlier question came with.
    rooms = [
        (index, span)
        for index, message in enumerate(messages)
        if message["role"] in ("system", "developer") or (message["role"] != "assistant" and index >= turn)
        for span in _beside(message["content"], asked if index == asked.message else None)
    ]
    found = list(_inferred(messages, rooms, asked) if passages is None else _located(messages, rooms, passages))
    if not found or (passages is not None and len(found) < len(passages)):
        return None
    by_message = {index: [each for each in found if each.message == index] for index, _, _ in sorted(found)}
    return Prompt(
        question=_text(messages, asked),
        passages=tuple(passages or (_text(messages, place) for place in found)),
        messages=[dict(message) for message in messages],
        asked_at=asked,
        shown_at=tuple(Place(at, min(some).start, max(each.end for each in some)) for at, some in by_message.items()),
        history=_history(messages[: min(asked.message, turn)]),
    )


def _turn(messages: Sequence[Message]) -> int:
    """Where the latest exchange begins: after the last reply that the user then spoke to."""
    last = max(index for index, message in enumerate(messages) if message["role"] == "user")
    replies = (
        at for at, each in enumerate(messages[:last]) if each["role"] == "assistant" and not each.get("tool_calls")
    )
    return max(replies, default=-1) + 1


def _question(messages: Sequence[Message], users: list[int], known: str | None) -> Place | None:
    if known and (known := known.strip()):
        for index in reversed(users):
            content, told = messages[index]["content"], _question_span(messages[index]["content"])
            if (start := content.find(known, told[0]) if told and known in content[slice(*told)] else -1) < 0:
                start = content.rfind(known)
            if start >= 0:
                return Place(index, start, start + len(known))
        return None
    span = _question_span(messages[users[-1]]["content"])
    return span and Place(users[-1], *span)


def _question_span(text: str) -> Span | None:
    span = None
    if tags := list(_QUESTION_TAG.finditer(text)):
        span = tags[-1].end(), text.find(f"</{tags[-1][1]}>", tags[-1].end())
    elif labels := list(_QUESTION_LABEL.finditer(text)):
        # A passage may be a list of questions, so the label counts on the side where the context is not.
        is_first = bool(_CONTEXT_LABEL.search(text)) and not _CONTEXT_LABEL.search(text, 0, labels[0].start())
        start = _trimmed(text, labels[0 if is_first else -1].end(), len(text))[0]
        ends = (pattern.search(text, start) for pattern in (_CUE, _CONTEXT_LABEL, _FENCE, re.compile(r"\n\s*\n|\Z")))
        span = start, min(each.start() for each in ends if each)
    elif lines := list(_ASKING_LINE.finditer(text)):
        is_first = lines[0].start() == _trimmed(text, 0, len(text))[0] and text[lines[-1].end() :].count(".") > 0
        span = lines[0 if is_first else -1].span()
    elif paragraphs := list(_PARAGRAPH.finditer(text)):
        span = (
            paragraphs[-1].span() if len(paragraphs) == 1 else min(paragraphs[:: len(paragraphs) - 1], key=_size).span()
        )
    span = span and _trimmed(text, *span)
    return span if span and 0 < span[1] - span[0] <= _LONGEST_QUESTION else None


def _size(match: re.Match[str]) -> int:
    return len(match[0])


def _beside(text: str, asked: Place | None) -> list[Span]:
    """A message's text without the question and its label."""
    if asked is None:
        return [(0, len(text))]
    before = text[: asked.start].rstrip()
    marks = [each for pattern in (_QUESTION_LABEL, _QUESTION_TAG) for each in pattern.finditer(before)]
    start = next((each.start() for each in marks if each.end() == len(before)), asked.start)
    closing = re.compile(r"\s*</\w+>").match(text, asked.end)
    return [(0, start), (closing.end() if closing else asked.end, len(text))]


def _located(
    messages: Sequence[Message], rooms: Sequence[tuple[int, Span]], passages: Sequence[str]
) -> Iterator[Place]:
    """A prompt may hold a passage as JSON or Python prints it."""
    for passage in passages:
        forms = passage, json.dumps(passage, ensure_ascii=False)[1:-1], json.dumps(passage)[1:-1], repr(passage)[1:-1]
        starts = (
            (index, messages[index]["content"].find(form, *span), form) for form in forms for index, span in rooms
        )
        if not (place := next((Place(index, at, at + len(form)) for index, at, form in starts if at >= 0), None)):
            return
        yield place


def _inferred(messages: Sequence[Message], rooms: Sequence[tuple[int, Span]], asked: Place) -> list[Place]:
    """Tool results; or else what is marked as context; or else whatever is on the question's subject."""
    results = [(index, span) for index, span in rooms if messages[index]["role"] == "tool"]
    marked = [(index, span) for index, room in rooms if (span := _marked(messages[index]["content"], *room))]
    places = [
        Place(index, *paragraph.span())
        for index, span in results or marked or rooms
        for paragraph in _PARAGRAPH.finditer(messages[index]["content"], *span)
    ]
    if results or marked:
        return places
    places = [each for each in places if not (_INSTRUCTION.match(text := _text(messages, each)) or _CUE.match(text))]
    question, context = _text(messages, asked), PASSAGE_SEPARATOR.join(_text(messages, each) for each in places)
    earlier = " ".join(turn["content"] for turn in _history(messages[: asked.message]))
    language = Language.of(question, context)
    is_on_subject = not set(content_stems(f"{question} {earlier}", language)).isdisjoint(
        content_stems(context, language)
    )
    return places if is_on_subject else []


def _marked(text: str, start: int, end: int) -> Span | None:
    if (tag := _CONTEXT_TAG.search(text, start, end)) and (last := text.rfind(f"</{tag[1]}>", tag.end(), end)) >= 0:
        return tag.end(), last
    label, fences = _CONTEXT_LABEL.search(text, start, end), list(_FENCE.finditer(text, start, end))
    if len(fences) > 1 and not (label and text[label.end() : fences[0].start()].strip()):
        return fences[-2 if len(fences) > 2 and not label else 0].end(), fences[-1].start()
    if not label:
        return None
    # Instructions may follow the passages, and are all that follows an empty context.
    last = len(text[:end].rstrip())
    end = next((cue.start() for cue in _CUE.finditer(text, label.end(), end) if cue.end() >= last), end)
    paragraphs = list(_PARAGRAPH.finditer(text, label.end(), end))
    while paragraphs and (_CUE.match(paragraphs[-1][0]) or _is_brief_instruction(paragraphs[-1][0])):
        paragraphs.pop()
    return label.end(), paragraphs[-1].end() if paragraphs else label.end()


def _is_brief_instruction(paragraph: str) -> bool:
    return bool(_INSTRUCTION.match(paragraph)) and len(paragraph) < 300 and not re.search(r"\d\d", paragraph)


def _history(messages: Sequence[Message]) -> list[dict[str, str]]:
    """Earlier questions without the passages that they came with."""
    turns = history_of(message for message in messages if message["role"] in ("user", "assistant"))
    for turn in turns:
        if turn["role"] == "user" and (span := _question_span(turn["content"])):
            turn["content"] = turn["content"][slice(*span)]
    return turns


def _text(messages: Sequence[Message], place: Place) -> str:
    return messages[place.message]["content"][place.start : place.end].strip()


def _trimmed(text: str, start: int, end: int) -> Span:
    piece = text[start : max(start, end)]
    return start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())
