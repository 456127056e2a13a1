"""Tells a reasoning model's thinking from its answer, token by token, and ends it when its budget is spent."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

_TAIL_TOKENS = 16  # enough for a closing tag that is spelt a character at a time


class Markup(NamedTuple):
    opens: str
    closes: str
    turn: str = ""  # where thinking and the answer are messages of their own: what begins each,
    leads: str = ""  # and what marks the answer's

    def closing(self, text: str) -> str:
        """What stands between the block that `text` opens and the answer, with line breaks if it opens with one."""
        if self.opens == "<think>" and text.rpartition(self.opens)[2].startswith("\n"):
            return f"\n{self.closes}\n\n"
        return self.closes + self.turn + self.leads


MARKUPS = (
    Markup("<think>", "</think>"),
    Markup("[THINK]", "[/THINK]"),  # Mistral
    Markup("<seed:think>", "</seed:think>"),
    Markup("◁think▷", "◁/think▷"),  # Kimi
    Markup("<|channel>thought", "<channel|>"),  # Gemma 4
    Markup("<|START_THINKING|>", "<|END_THINKING|>", "", "<|START_RESPONSE|>"),  # Command
    Markup("<|content_thinking|>", "<|end_message|>", "<|message_model|>", "<|content_text|>"),  # Inkling
    Markup("to=self<|message|>", "<|eom|>", "<|start|>assistant", " to=user<|message|>"),  # Muse
    Markup("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant", "<|channel|>final<|message|>"),  # gpt-oss
)
_OPENERS = {markup.opens: markup for markup in MARKUPS}
_HEADERS = {header.strip() for markup in MARKUPS for header in (markup.turn, markup.leads) if header}


def left_open(text: str) -> Markup | None:
    return next((markup for markup in MARKUPS if text.rstrip().endswith(markup.opens)), None)


def has_closing_tag(text: str) -> bool:
    return any(markup.closes in text for markup in MARKUPS if not markup.turn)


def opening_of(reply: str) -> str:
    """The tag with which a reply begins to think, if it does, with the white space before it and its line break."""
    found = re.match(rf"\s*(?:{'|'.join(map(re.escape, _OPENERS))})\n?", reply)
    return found[0] if found else ""


def before_answer(prompt: str, template: str, own_opening: str) -> str:
    """What a rendered prompt lacks for an answer to follow it with no thinking."""
    if markup := left_open(prompt + own_opening):
        return own_opening + markup.closing(prompt + own_opening)
    in_turns = (each for each in MARKUPS if each.turn and each.closes in template)
    return next((each.leads for each in in_turns if prompt.endswith(each.turn)), "")


class Thinking:
    """Follows one reply up to its answer. Tags are matched as text, so they may be special tokens or several."""

    def __init__(self, tokenizer: Any, prompt_ending: str, budget: int, end_ids: Collection[int]) -> None:
        self._tokenizer, self._budget, self._end_ids = tokenizer, budget, end_ids
        self._markup = left_open(prompt_ending)  # of the block that is open
        self._opening = prompt_ending
        self._tokens: list[int] = []  # of the open block, or of what may become a tag
        self._forced: list[int] = []
        self._blocks: list[str] = []
        self._is_over = False
        self.is_undecided = False  # the latest tokens may yet turn out to be a tag

    @property
    def text(self) -> str:
        unfinished = [self._decode(self._tokens, plain=True).strip()] if self._markup else []
        return "\n\n".join(filter(None, self._blocks + unfinished))

    def step(self, token: int) -> tuple[int, bool]:
        """The token to write for the one that the model chose, and whether the answer begins only after it."""
        if self._markup:
            self._think(self._markup, token)
            return self._forced.pop(0), True
        if self._forced:
            return self._forced.pop(0), True
        return token, not self._is_over and self._is_preamble(token)

    def _think(self, markup: Markup, token: int) -> None:
        tail = self._tokens[-_TAIL_TOKENS:]
        before, closed, after = self._decode([*tail, token]).partition(markup.closes)
        if closed and not after.strip():
            self._forced = [token]
            self._tokens.append(token)
        elif closed:  # one token ends the tag and begins the answer; the model writes that beginning again
            self._forced = self._encode((before + closed)[len(self._decode(tail)) :]) or [token]
            self._tokens += self._forced
        elif self._budget <= 0 or token in self._end_ids:
            self._forced = self._encode(markup.closing(self._opening + self._decode(self._tokens[:1])))
        else:
            self._forced, self._budget = [token], self._budget - 1
            self._tokens.append(token)
            return
        self._blocks.append(self._decode(self._tokens, plain=True).partition(markup.closes)[0].strip())
        self._markup, self._tokens = None, []

    def _is_preamble(self, token: int) -> bool:
        self._tokens.append(token)
        written = self._decode(self._tokens).lstrip()
        self._markup = next((markup for tag, markup in _OPENERS.items() if written.startswith(tag)), None)
        if self._markup or written.rstrip() in _HEADERS or (self._blocks and not written):
            self._opening, self._tokens, self.is_undecided = written, [], False
            return True
        could_be_tag = any(tag.startswith(written.rstrip("\ufffd")) for tag in (*_OPENERS, *_HEADERS))
        self._is_over = not could_be_tag or token in self._end_ids
        self.is_undecided = bool(written.rstrip("\ufffd")) and not self._is_over
        return False

    def _decode(self, tokens: list[int], plain: bool = False) -> str:
        return self._tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=plain)

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids
