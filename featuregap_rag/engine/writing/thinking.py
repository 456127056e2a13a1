"""Tells a reasoning model's thinking from its answer, token by token, and ends it when its budget is spent."""

from collections.abc import Collection
from typing import Any

from ...text.thinking import MARKUPS, Markup, left_open

_TAIL_TOKENS = 16  # enough for a closing tag that is spelt a character at a time
_PART_OF_A_CHARACTER = "\ufffd"

_HEADERS = {header.strip() for markup in MARKUPS for header in (markup.turn, markup.answer_header) if header}
_TAGS = {markup.opens for markup in MARKUPS} | _HEADERS


class ThinkingTracker:
    """Follows one reply up to its answer. Tags are matched as text, so they may be special tokens or several."""

    def __init__(self, tokenizer: Any, prompt_ending: str, budget: int, end_ids: Collection[int]) -> None:
        self._tokenizer = tokenizer
        self._budget = budget
        self._end_ids = end_ids
        self._markup = left_open(prompt_ending)  # of the block that is open
        self._opening = prompt_ending
        self._tokens: list[int] = []  # of the open block, or of what may become a tag
        self._forced: list[int] = []  # to be written next, whatever the model chooses
        self._blocks: list[str] = []
        self._answer_has_begun = False
        self.is_undecided = False  # the latest tokens may yet turn out to be a tag

    @property
    def text(self) -> str:
        """The thinking so far, without its tags."""
        blocks = list(self._blocks)
        if self._markup:
            blocks.append(self._decode(self._tokens, skip_special_tokens=True).strip())
        return "\n\n".join(filter(None, blocks))

    def step(self, token: int) -> tuple[int, bool]:
        """Return the token to write for the one that the model chose, and whether the answer begins only after it."""
        if self._markup:
            self._think(self._markup, token)
        if self._forced:
            return self._forced.pop(0), True
        if self._answer_has_begun:
            return token, False
        return token, self._is_preamble(token)

    def _think(self, markup: Markup, token: int) -> None:
        """Take in a token inside an open block. Put at least one token into `_forced`, and close the block if due."""
        tail = self._tokens[-_TAIL_TOKENS:]
        before, closing_tag, after = self._decode([*tail, token]).partition(markup.closes)
        if closing_tag and not after.strip():
            self._forced = [token]
            self._tokens.append(token)
        elif closing_tag:
            # One token ends the tag and begins the answer. Only its part of the tag is written; the model then
            # writes the answer's beginning again.
            rest_of_tag = (before + closing_tag)[len(self._decode(tail)) :]
            self._forced = self._encode(rest_of_tag) or [token]
            self._tokens += self._forced
        elif self._budget <= 0 or token in self._end_ids:
            opening = self._opening + self._decode(self._tokens[:1])
            self._forced = self._encode(markup.closing(opening))
        else:
            self._forced = [token]
            self._budget -= 1
            self._tokens.append(token)
            return
        self._close_block(markup)

    def _close_block(self, markup: Markup) -> None:
        text = self._decode(self._tokens, skip_special_tokens=True)
        self._blocks.append(text.partition(markup.closes)[0].strip())
        self._markup = None
        self._tokens = []

    def _is_preamble(self, token: int) -> bool:
        """Take in a token outside a block. Return whether it ends an opening tag or a header, or is a gap after one."""
        self._tokens.append(token)
        written = self._decode(self._tokens).lstrip()
        self._markup = _opened_by(written)
        is_gap_after_block = bool(self._blocks) and not written
        if self._markup or written.rstrip() in _HEADERS or is_gap_after_block:
            self._opening = written
            self._tokens = []
            self.is_undecided = False
            return True
        complete = written.rstrip(_PART_OF_A_CHARACTER)
        could_be_tag = any(tag.startswith(complete) for tag in _TAGS)
        self._answer_has_begun = not could_be_tag or token in self._end_ids
        self.is_undecided = bool(complete) and not self._answer_has_begun
        return False

    def _decode(self, tokens: list[int], skip_special_tokens: bool = False) -> str:
        return self._tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids


def _opened_by(text: str) -> Markup | None:
    for markup in MARKUPS:
        if text.startswith(markup.opens):
            return markup
    return None
