"""Text to tokens, with users' text kept apart from control tokens."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import FeatureGapError
from ..text.prompts.prompt import Message, Place, Prompt
from ..text.thinking import before_answer
from ..text.words import Span, sentence_relevance
from .chat_template import ChatTemplate

_WORD_JOINER = "\u2060"  # invisible, and enough to keep the tokenizer from matching a control token
_QUESTION_WINDOW = 96  # how far back from the prompt's end the question's tokens are recorded
_ENDING_CHARS = 32


class Unplaced(FeatureGapError):
    """The question or the context cannot be found in the rendered prompt."""


@dataclass(frozen=True)
class Encoded:
    """A prompt's tokens, and where the context and the question lie among them."""

    ids: list[int]
    ending: str  # the last characters of the rendered prompt
    prompt: Prompt | None = None  # None for messages in which no question and context were found
    context: range = range(0)
    question: range = range(0)
    relevance: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))  # of each context token's sentence
    question_spans: Sequence[Span] = ()
    tools: Sequence[Message] = ()
    unplaced: str | None = None  # why a prompt is only answered, and not read

    @property
    def recorded_question(self) -> range:
        """The question's tokens that follow the context and lie near the prompt's end."""
        if self.question.start < self.context.stop:
            return range(0)
        start = max(self.question.start, len(self.ids) - _QUESTION_WINDOW, 1)
        return range(start, self.question.stop)


class Encoder:
    """Renders and tokenises prompts and answers for one tokenizer."""

    def __init__(self, tokenizer: Any) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise FeatureGapError("the model's tokenizer gives no character offsets; load its fast tokenizer")
        self.tokenizer = tokenizer
        self.is_chat = bool(tokenizer.chat_template)
        self.own_opening = ""  # the tag with which the model begins to think unprompted
        self._template = ChatTemplate(tokenizer)
        self._lock = threading.Lock()  # a call may change the backend's padding and truncation settings
        self._control_start = _control_start_pattern(tokenizer)

    def messages(self, messages: Sequence[Message], tools: Sequence[Message] = ()) -> Encoded:
        """Return the tokens of messages that are only to be answered."""
        text = self._render(messages, tools)
        ids, _ = self._tokenize(text, add_special_tokens=not self.is_chat)
        return Encoded(ids, text[-_ENDING_CHARS:], tools=tools)

    def prompt(self, prompt: Prompt, tools: Sequence[Message] = (), answered: bool = False) -> Encoded:
        """Return the prompt's tokens, with the places of its question and context.

        With `answered`, a given answer follows, so a reasoning model's thinking is closed.
        """
        text = self._render(prompt.messages, tools, answered)
        if answered:
            text += before_answer(text, str(self.tokenizer.chat_template), self.own_opening)
        ids, offsets = self._tokenize(text, add_special_tokens=not self.is_chat)
        token_ends = np.maximum.accumulate(offsets[:, 1])

        question_start, question_end = self._locate(text, prompt, prompt.asked_at)
        question = _tokens_between(token_ends, question_start, question_end)
        question_offsets = offsets[question.start : question.stop] - question_start

        context_parts = [self._locate(text, prompt, place) for place in prompt.shown_at]
        context_start = context_parts[0][0]
        context_end = context_parts[-1][1]
        context = _tokens_between(token_ends, context_start, context_end)
        context_token_ends = token_ends[context.start : context.stop] - context_start
        return Encoded(
            ids=ids,
            ending=text[-_ENDING_CHARS:],
            prompt=prompt,
            context=context,
            question=question,
            relevance=_token_relevance(prompt.question, text[context_start:context_end], context_token_ends),
            question_spans=question_offsets.clip(0).tolist(),
            tools=tools,
        )

    def answer(self, encoded: Encoded, answer: str) -> tuple[list[int], list[Span]]:
        """Return an answer's tokens as the model would write them after this prompt, with their offsets in it."""
        gap = "" if self.is_chat else " "
        text = gap + self._escape(answer.strip())
        ending_ids, _ = self._tokenize(encoded.ending)
        ids, offsets = self._tokenize(encoded.ending + text)
        if ids[: len(ending_ids)] == ending_ids:
            ids = ids[len(ending_ids) :]
            offsets = offsets[len(ending_ids) :] - len(encoded.ending)
        else:  # the answer's start merged with the prompt's end, which generation cannot do
            ids, offsets = self._tokenize(text)
        offsets = (offsets - len(gap)).clip(0)
        leading_space = len(answer) - len(answer.lstrip())
        offsets = self._unescaped_offsets(offsets, answer.strip()) + leading_space
        return ids, _as_spans(offsets)

    def text(self, text: str) -> tuple[list[int], list[Span]]:
        """Return the tokens of a text on its own, with their offsets in it."""
        ids, offsets = self._tokenize(self._escape(text))
        return ids, _as_spans(self._unescaped_offsets(offsets, text))

    def count(self, text: str) -> int:
        """Return the number of tokens in a text on its own."""
        ids, _ = self._tokenize(self._escape(text))
        return len(ids)

    def _render(self, messages: Sequence[Message], tools: Sequence[Message], answered: bool = False) -> str:
        escaped = [{**message, "content": self._escape(message["content"])} for message in messages]
        if self.is_chat:
            return self._template.render(escaped, tools, answered)
        text = "\n\n".join(message["content"] for message in escaped)
        return text.removesuffix("\nAnswer:") + "\nAnswer:"

    def _locate(self, text: str, prompt: Prompt, place: Place) -> Span:
        """Return where a place in the prompt's messages lies in the rendered text, or raise `Unplaced`."""
        content = prompt.messages[place.message]["content"]
        message = self._escape(content.strip())
        before = self._escape(content[: place.start].lstrip())
        inside = self._escape(content[place.start : place.end])
        # A bare question may also occur in the context, so search from the side on which its message stands.
        is_last = place.message == max(prompt.asked_at, *prompt.shown_at).message
        search = text.rfind if is_last else text.find
        for spell in (str, _as_in_json):  # some templates quote a tool's result
            message_start = search(spell(message))
            if message_start >= 0:
                start = message_start + len(spell(before))
                return start, start + len(spell(inside))
        slot = "question" if place == prompt.asked_at else "context"
        raise Unplaced(f"the model's chat template drops or rewrites the message that holds the {slot}")

    def _escape(self, text: str) -> str:
        """Return the text with a word joiner after the first character of each control token that it spells."""
        return self._control_start.sub(rf"\g<0>{_WORD_JOINER}", text)

    def _unescaped_offsets(self, offsets: np.ndarray, text: str) -> np.ndarray:
        """Turn offsets in the escaped text into offsets in the text itself."""
        joiners = [match.end() + count for count, match in enumerate(self._control_start.finditer(text))]
        return offsets - np.searchsorted(joiners, offsets)

    def _tokenize(self, text: str, add_special_tokens: bool = False) -> tuple[list[int], np.ndarray]:
        """Return the text's tokens, and each one's start and end."""
        with self._lock:
            tokens = self.tokenizer(
                text, add_special_tokens=add_special_tokens, return_offsets_mapping=True, verbose=False
            )
        offsets = np.array(tokens["offset_mapping"], dtype=np.int64).reshape(-1, 2)
        return tokens["input_ids"], offsets


def _control_start_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Return a pattern that matches the first character of any control token."""
    tokens = []
    for token in tokenizer.added_tokens_decoder.values():
        if len(token.content) > 1 and (token.special or token.content[0] in "<["):
            tokens.append(re.escape(token.content))
    any_token = "|".join(tokens) or "(?!)"  # which never matches
    return re.compile(f"(?=(?:{any_token})).", re.DOTALL)


def _token_relevance(question: str, context: str, token_ends: np.ndarray) -> np.ndarray:
    """Return, for each token of the context, how relevant its sentence is to the question."""
    relevance = np.zeros(len(token_ends), np.float32)
    for (start, end), share in sentence_relevance(question, context):
        tokens = _tokens_between(token_ends, start, end)
        relevance[tokens.start : tokens.stop] = share
    return relevance


def _tokens_between(token_ends: np.ndarray, start: int, end: int) -> range:
    """Return the tokens that end after the character `start`, and no later than `end`."""
    first, last = np.searchsorted(token_ends, [start, end], side="right")
    return range(int(first), int(last))


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _as_spans(offsets: np.ndarray) -> list[Span]:
    return [(start, end) for start, end in offsets.tolist()]
