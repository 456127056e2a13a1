"""The earlier messages of a conversation, and what a follow-up means in their light."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import dropwhile, groupby, pairwise
from typing import Any

from ..errors import FeatureGapError
from .language import Language
from .terms import Term, terms_of
from .words import HAN

#: Dictionaries with a role and content, (role, text) pairs, or LangChain's or LlamaIndex's messages.
History = Iterable[Any]

_ROLES = dict.fromkeys(("user", "human"), "user") | dict.fromkeys(("assistant", "ai", "model", "chatbot"), "assistant")
_UNSPOKEN = ("system", "developer", "tool", "function", "function_call", "function_call_output", "reasoning")
_UNSPOKEN_PARTS = ("tool_result", "thinking", "reasoning")
_ANOTHER = re.compile(r"(?:an)?other|else|andere\w?|otr[oa]s?|autres?|друг\w+|另\w*|其他")
_HAN = re.compile(f"[{HAN}]")
_MOST_OTHER_NAMES = 4


def history_of(history: History | None) -> list[dict[str, str]]:
    """What the user and the assistant said, in turns that alternate from the user's, as chat templates demand."""
    if history is None:
        return []
    if isinstance(history, str | bytes | Mapping) or not isinstance(history, Iterable):
        raise FeatureGapError(f"a history must be a list of messages, not {type(history).__name__}")
    said = dropwhile(lambda turn: turn[0] != "user", (turn for message in history for turn in _turns_of(message)))
    runs = groupby(said, lambda turn: turn[0])
    return [{"role": role, "content": "\n\n".join(text for _, text in run)} for role, run in runs]


def text_of(content: Any) -> str:
    """A message's content, which may be a list of parts."""
    if isinstance(content, Mapping):
        return text_of(content.get("text") or content.get("content"))
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(text_of, content)))
    return "" if content is None else str(content)


def _turns_of(message: Any) -> list[tuple[str, str]]:
    if isinstance(message, list | tuple) and len(message) == 2:
        if str(message[0]).casefold() not in (*_ROLES, *_UNSPOKEN):  # older chains keep (question, answer)
            return _turns_of(("user", message[0])) + _turns_of(("assistant", message[1]))
        message = {"role": message[0], "content": message[1]}
    if isinstance(message, Mapping):
        message = message.get("kwargs") or {**message, **(message.get("data") or {})}  # LangChain's two dumps
        role = message.get("role") or message.get("type")
        content = message.get("content") or message.get("blocks") or message.get("parts")
    else:
        role, content = getattr(message, "role", getattr(message, "type", None)), getattr(message, "content", None)
    role = str(getattr(role, "value", role)).casefold().removesuffix("messagechunk")
    if role not in (*_ROLES, *_UNSPOKEN):
        raise FeatureGapError("each message of a history needs a role, such as user or assistant, and content")
    if isinstance(content, list):
        content = [part for part in content if not (isinstance(part, Mapping) and _is_unspoken(part))]
    return [(_ROLES[role], text)] if role in _ROLES and (text := text_of(content).strip()) else []


def _is_unspoken(part: Mapping[str, Any]) -> bool:
    return (part.get("type") or part.get("block_type")) in _UNSPOKEN_PARTS


def meaning_of(question: str, history: Sequence[Mapping[str, str]], context: str) -> str:
    """The question, and after it the words that it leaves to the earlier ones.

    "When was it built?" names no subject, and takes the last one. "And the Avocet?" asks nothing, and takes what was
    asked last. "And the other one?" takes that too, with the names that the last question lacked.
    """
    asked = [turn["content"] for turn in history if turn["role"] == "user"]
    if not asked:
        return question
    language = Language.of(question, context)
    shown = terms_of(context, language)
    known, plain = {term.key for term in shown}, {term.key for term in shown if not term.is_capital}
    # Chinese has no capitals, but its sentences open with their topic.
    topics = {term.key for term in shown if _HAN.match(term.word) and context[term.start - 1 : term.start] in "。\n "}
    known -= {then.key for term, then in pairwise(shown) if term.key in topics and len(then.word) == 1}  # a name's end

    def is_name(term: Term) -> bool:
        return term.key in topics or (term.is_capital and term.key not in plain)

    def parts(terms: Sequence[Term]) -> tuple[dict[str, str], dict[str, str]]:
        """Its names and its other words, by their keys, as far as the context has them."""
        found = [term for term in terms if term.is_content and term.key in known and not _ANOTHER.fullmatch(term.word)]
        names = {term.key: term.word.title() for term in found if is_name(term)}
        return names, {term.key: term.word for term in found if term.key not in names and term.number is None}

    own = terms_of(question, language)
    (names, others), earlier = parts(own), [parts(terms_of(text, language)) for text in reversed(asked)]
    subject, predicate = (next((each[side] for each in earlier if each[side]), {}) for side in (0, 1))
    if not names and any(_ANOTHER.fullmatch(term.word) for term in own):
        said = parts(terms_of(" ".join(turn["content"] for turn in history), language))[0]
        beside = {term.key for term in shown if term.key in (others or predicate)}
        before = [term for at, term in enumerate(shown) if beside & {each.key for each in shown[at + 1 : at + 4]}]
        before += [term for term in shown if term.key in topics]
        rest = ({k: v for k, v in each.items() if k not in subject} for each in (parts(before)[0], said))
        subject = dict(list(next(filter(None, rest), {}).items())[:_MOST_OTHER_NAMES])
    return " ".join([question, *({} if names else subject).values(), *({} if others else predicate).values()])
