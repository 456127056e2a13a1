"""Text to tokens and back, with users' text kept apart from control tokens."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream

from ..errors import FeatureGapError
from ..text.prompt import Message, Place, Prompt
from ..text.thinking import before_answer
from ..text.words import Span, sentence_relevance
from .chat_template import ChatTemplate

_WORD_JOINER = "\u2060"  # invisible, and enough to keep the tokenizer from matching a control token
_QUESTION_WINDOW = 96  # how far back from the prompt's end the question's tokens are recorded
_ANCHOR_CHARS = 32


class Unplaced(FeatureGapError):
    """The question or the context cannot be found in the rendered prompt."""


@dataclass(frozen=True)
class Encoded:
    """A prompt's tokens, and where the context and the question lie among them."""

    ids: list[int]
    ending: str
    prompt: Prompt | None = None  # None for messages in which no question and context were found
    context: range = range(0)
    question: range = range(0)
    relevance: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))  # of each context token's sentence
    question_spans: Sequence[Span] = ()
    tools: Sequence[Message] = ()
    unplaced: str | None = None  # why a prompt is only answered, and not read

    @cached_property
    def opening(self) -> tuple[int, ...]:
        """What prompts on one context share. The context's last token can merge with what follows it."""
        return tuple(self.ids[: self.context.stop - 1] if self.context else self.ids)

    @property
    def recorded_question(self) -> range:
        """The question's tokens that follow the context and lie near the prompt's end."""
        if self.question.start < self.context.stop:
            return range(0)
        return range(max(self.question.start, len(self.ids) - _QUESTION_WINDOW, 1), self.question.stop)

    @property
    def recorded_length(self) -> int:
        """How many of the prompt's last positions a pass must record."""
        return len(self.ids) - self.recorded_question.start + 1 if self.recorded_question else 1


class Encoder:
    def __init__(self, tokenizer: Any) -> None:
        if not getattr(tokenizer, "is_fast", False):
            raise FeatureGapError("the model's tokenizer gives no character offsets; load its fast tokenizer")
        self.tokenizer = tokenizer
        self.is_chat = bool(tokenizer.chat_template)
        self.own_opening = ""  # of the thinking that the model begins unprompted
        self._template = ChatTemplate(tokenizer)
        self._lock = threading.Lock()  # a call may change the backend's padding and truncation settings
        control = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if len(token.content) > 1 and (token.special or token.content[0] in "<[")
        ]
        self._control = re.compile(f"(?=(?:{'|'.join(map(re.escape, control)) or '(?!)'})).", re.DOTALL)

    def messages(self, messages: Sequence[Message], tools: Sequence[Message] = ()) -> Encoded:
        text = self._render(messages, tools)
        return Encoded(self._tokenize(text, not self.is_chat)[0], text[-_ANCHOR_CHARS:], tools=tools)

    def prompt(self, prompt: Prompt, tools: Sequence[Message] = (), answered: bool = False) -> Encoded:
        """With `answered`, a given answer follows, so a reasoning model's thinking is closed."""
        text = self._render(prompt.messages, tools, answered)
        text += before_answer(text, str(self.tokenizer.chat_template), self.own_opening) if answered else ""
        ids, offsets = self._tokenize(text, not self.is_chat)
        ends = np.maximum.accumulate(offsets[:, 1])
        asked, *shown = (self._locate(text, prompt, place) for place in (prompt.asked_at, *prompt.shown_at))
        in_context, in_question = _tokens_between(ends, shown[0][0], shown[-1][1]), _tokens_between(ends, *asked)
        relevance = np.zeros(len(in_context), np.float32)
        context_ends = ends[in_context.start : in_context.stop] - shown[0][0]
        for (start, end), share in sentence_relevance(prompt.question, text[shown[0][0] : shown[-1][1]]):
            tokens = _tokens_between(context_ends, start, end)
            relevance[tokens.start : tokens.stop] = share
        spans = (offsets[in_question.start : in_question.stop] - asked[0]).clip(0).tolist()
        return Encoded(ids, text[-_ANCHOR_CHARS:], prompt, in_context, in_question, relevance, spans, tools)

    def answer(self, encoded: Encoded, answer: str) -> tuple[list[int], list[Span]]:
        """An answer's tokens as the model would write them after this prompt, with their offsets in the answer."""
        gap = "" if self.is_chat else " "
        text = self._defuse(answer.strip())
        anchor = self._tokenize(encoded.ending, False)[0]
        ids, offsets = self._tokenize(encoded.ending + gap + text, False)
        if ids[: len(anchor)] == anchor:
            ids, offsets = ids[len(anchor) :], offsets[len(anchor) :] - len(encoded.ending)
        else:  # the answer's start merged with the prompt's end, which generation cannot do
            ids, offsets = self._tokenize(gap + text, False)
        offsets = (offsets - len(gap)).clip(0)
        offsets = self._without_joiners(offsets, answer.strip()) + len(answer) - len(answer.lstrip())
        return ids, [(start, end) for start, end in offsets.tolist()]

    def text(self, text: str) -> tuple[list[int], list[Span]]:
        """Return the tokens of a text on its own, with their offsets in it."""
        ids, offsets = self._tokenize(self._defuse(text), False)
        return ids, [(start, end) for start, end in self._without_joiners(offsets, text).tolist()]

    def count(self, text: str) -> int:
        return len(self._tokenize(self._defuse(text), False)[0])

    def _render(self, messages: Sequence[Message], tools: Sequence[Message], answered: bool = False) -> str:
        safe = [{**message, "content": self._defuse(message["content"])} for message in messages]
        if not self.is_chat:
            return "\n\n".join(message["content"] for message in safe).removesuffix("\nAnswer:") + "\nAnswer:"
        return self._template.render(safe, tools, answered)

    def _locate(self, text: str, prompt: Prompt, place: Place) -> Span:
        content = prompt.messages[place.message]["content"]
        pieces = content.strip(), content[: place.start].lstrip(), content[place.start : place.end]
        # A bare question may also occur in the context, so search from the side on which its message stands.
        search = text.rfind if place.message == max(prompt.asked_at, *prompt.shown_at).message else text.find
        for write in (str, _as_in_json):  # some templates quote a tool's result
            whole, before, inside = (write(self._defuse(piece)) for piece in pieces)
            if (start := search(whole)) >= 0:
                return start + len(before), start + len(before) + len(inside)
        slot = "question" if place == prompt.asked_at else "context"
        raise Unplaced(f"the model's chat template drops or rewrites the message that holds the {slot}")

    def _defuse(self, text: str) -> str:
        return self._control.sub(rf"\g<0>{_WORD_JOINER}", text)

    def _without_joiners(self, offsets: np.ndarray, text: str) -> np.ndarray:
        """Turn offsets in the defused text into offsets in the text itself."""
        inserted = [match.end() + count for count, match in enumerate(self._control.finditer(text))]
        return offsets - np.searchsorted(inserted, offsets)

    def _tokenize(self, text: str, add_special_tokens: bool) -> tuple[list[int], np.ndarray]:
        with self._lock:
            out = self.tokenizer(
                text, add_special_tokens=add_special_tokens, return_offsets_mapping=True, verbose=False
            )
        return out["input_ids"], np.array(out["offset_mapping"], dtype=np.int64).reshape(-1, 2)


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _tokens_between(ends: np.ndarray, start: int, end: int) -> range:
    first, last = np.searchsorted(ends, [start, end], side="right")
    return range(int(first), int(last))


class Transcript:
    """The text of a generation as it grows, with each token's offsets."""

    def __init__(self, encoder: Encoder, stops: Sequence[str]) -> None:
        self._backend = encoder.tokenizer.backend_tokenizer
        self._stream = DecodeStream(skip_special_tokens=True)
        # A model without a chat template has no end of turn, and would go on to invent the next question.
        self._stops = [stop for stop in stops if stop] + ([] if encoder.is_chat else ["\n"])
        self._unplaced = 0  # tokens that hold only a part of a character
        self._shown = 0
        self.text = ""
        self.spans: list[Span] = []
        self.stopped = False

    def add(self, token: int) -> None:
        if self.stopped:
            return
        self._unplaced += 1
        piece = self._stream.step(self._backend, token)
        if not piece:
            return
        start = len(self.text)
        self.text = (self.text + piece).lstrip()
        self.spans += [(start, len(self.text))] * self._unplaced
        self._unplaced = 0
        found = [at for stop in self._stops if (at := self.text.find(stop, max(0, start - len(stop)))) >= 0]
        if found:
            self.text, self.stopped = self.text[: min(found)], True
            self.spans = [span for span in self.spans if span[0] < len(self.text)]

    def fresh_text(self, finished: bool) -> str:
        """What can be shown since the last call: never the start of a stop string, or white space that ends up cut."""
        held = 0 if finished else max((len(stop) - 1 for stop in self._stops), default=0)
        safe = self.text[: max(0, len(self.text) - held)].rstrip()
        piece, self._shown = safe[self._shown :], max(self._shown, len(safe))
        return piece
