"""The text of a reply as it grows, up to its first stop string."""

from collections.abc import Sequence

from tokenizers.decoders import DecodeStream

from ...text.words import Span
from ..encoding import Encoder


class Transcript:
    """`text` is the reply so far, and `spans` has each token's offsets in it."""

    def __init__(self, encoder: Encoder, stops: Sequence[str]) -> None:
        self._backend = encoder.tokenizer.backend_tokenizer
        self._stream = DecodeStream(skip_special_tokens=True)
        self._stops = [stop for stop in stops if stop]
        # A model without a chat template has no end of turn, and would go on to invent the next question.
        if not encoder.is_chat:
            self._stops.append("\n")
        self._pending_tokens = 0  # those that hold only a part of a character
        self._shown_chars = 0
        self.text = ""
        self.spans: list[Span] = []
        self.stopped = False

    def add(self, token: int) -> None:
        """Append the token's text, unless a stop string has been met."""
        if self.stopped:
            return
        self._pending_tokens += 1
        piece = self._stream.step(self._backend, token)
        if not piece:
            return
        start = len(self.text)
        self.text = (self.text + piece).lstrip()
        self.spans += [(start, len(self.text))] * self._pending_tokens
        self._pending_tokens = 0
        self._cut_at_stop(start)

    def fresh_text(self, finished: bool) -> str:
        """Return what can be shown since the last call: never a stop string's start, or white space that may be cut."""
        held_back = 0
        if self._stops and not finished:
            held_back = max(map(len, self._stops)) - 1
        safe = self.text[: max(0, len(self.text) - held_back)].rstrip()
        piece = safe[self._shown_chars :]
        self._shown_chars = max(self._shown_chars, len(safe))
        return piece

    def _cut_at_stop(self, new_text_start: int) -> None:
        """Cut the text at the first stop string that reaches into its new part, if there is one."""
        found = []
        for stop in self._stops:
            position = self.text.find(stop, max(0, new_text_start - len(stop)))
            if position >= 0:
                found.append(position)
        if found:
            self.text = self.text[: min(found)]
            self.spans = [span for span in self.spans if span[0] < len(self.text)]
            self.stopped = True
