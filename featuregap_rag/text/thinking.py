"""The tags that set a model's thinking apart from its answer, for both the engine and the answer splitter."""

import re
from typing import NamedTuple


class Markup(NamedTuple):
    """The exact tags of one family of models, which the engine follows and writes."""

    opens: str
    closes: str
    # Where the thinking and the answer are messages of their own:
    turn: str = ""  # what begins each message
    answer_header: str = ""  # what marks the answer's message

    def closing(self, text: str) -> str:
        """Return what stands between the block that `text` opens and the answer.

        A `<think>` block that opens with a line break also closes with line breaks.
        """
        if self.opens == "<think>" and text.rpartition(self.opens)[2].startswith("\n"):
            return f"\n{self.closes}\n\n"
        return self.closes + self.turn + self.answer_header


class _Style(NamedTuple):
    """One way to tag thinking. A given answer may come from any model, so the splitter's patterns are looser."""

    markups: list[Markup]
    opening_pattern: str = ""  # the splitter leaves a style without patterns in the answer
    closing_pattern: str = ""


_WORD = r"(?:\w+:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|scratch_?pad|analysis|reflection|inner_monologue)"
_ASSISTANT = "<|start|>assistant"

_STYLES = (
    _Style([Markup("<think>", "</think>"), Markup("<seed:think>", "</seed:think>")], rf"<{_WORD}>", rf"</{_WORD}>"),
    # Mistral
    _Style([Markup("[THINK]", "[/THINK]")], rf"\[{_WORD}\]", rf"\[/{_WORD}\]"),
    # Kimi
    _Style([Markup("◁think▷", "◁/think▷")], "◁think▷", "◁/think▷"),
    # Command
    _Style(
        [Markup("<|START_THINKING|>", "<|END_THINKING|>", answer_header="<|START_RESPONSE|>")],
        rf"<\|(?:begin_of|start)_{_WORD}\|>",
        rf"<\|end(?:_of)?_{_WORD}\|>",
    ),
    # Inkling
    _Style([Markup("<|content_thinking|>", "<|end_message|>", "<|message_model|>", "<|content_text|>")]),
    # Muse
    _Style([Markup("to=self<|message|>", "<|eom|>", _ASSISTANT, " to=user<|message|>")]),
    # Gemma 4 and gpt-oss
    _Style(
        [
            Markup("<|channel>thought", "<channel|>"),
            Markup("<|channel|>analysis<|message|>", "<|end|>", _ASSISTANT, "<|channel|>final<|message|>"),
        ],
        r"<\|channel\|?>(?:analysis|commentary|thought)",
        r"<channel\|>|<\|channel\|>final(?:<\|message\|>)?|assistantfinal",
    ),
    # A block that a chat page folds away. No model writes it.
    _Style([], rf"<details type=.reasoning|<details>\s*<summary>\W{{0,9}}{_WORD}", "(?P<details></details>)"),
)

MARKUPS = [markup for style in _STYLES for markup in style.markups]

#: The exact tags that close thinking. Tags that end any message are not among them.
CLOSING_TAG = re.compile("|".join(re.escape(markup.closes) for markup in MARKUPS if not markup.turn))

_ANY_OPENING = "|".join(style.opening_pattern for style in _STYLES if style.opening_pattern)
_ANY_CLOSING = "|".join(style.closing_pattern for style in _STYLES if style.closing_pattern)
#: A tag in a given answer, unless it is quoted as code. The group `opens` tells an opening tag from a closing one.
THINKING_TAG = re.compile(rf"(?<!`)(?:(?P<opens>{_ANY_OPENING})|{_ANY_CLOSING})(?!`)", re.IGNORECASE)


def left_open(text: str) -> Markup | None:
    """Return the markup whose opening tag ends the text, if one does."""
    text = text.rstrip()
    for markup in MARKUPS:
        if text.endswith(markup.opens):
            return markup
    return None


def has_closing_tag(text: str) -> bool:
    """Return whether the text holds a tag that closes thinking."""
    return bool(CLOSING_TAG.search(text))


def after_thinking(reply: str) -> str:
    """Return what follows the last tag that closes thinking, or the whole reply if it has none."""
    return CLOSING_TAG.split(reply)[-1]


def starts_in_thinking(answer: str) -> bool:
    """Return whether the answer closes a block that it never opened, as when the chat template has opened it."""
    first = THINKING_TAG.search(answer)
    return first is not None and not (first["opens"] or first["details"])


def opening_of(reply: str) -> str:
    """Return the tag with which a reply begins to think, with the white space before it and its line break; or ""."""
    tags = "|".join(re.escape(markup.opens) for markup in MARKUPS)
    found = re.match(rf"\s*(?:{tags})\n?", reply)
    return found[0] if found else ""


def before_answer(prompt: str, template: str, own_opening: str) -> str:
    """Return what a rendered prompt lacks for an answer to follow it with no thinking.

    `own_opening` is the tag with which the model begins to think unprompted, if it does.
    """
    opened = left_open(prompt + own_opening)
    if opened:
        return own_opening + opened.closing(prompt + own_opening)
    for markup in MARKUPS:
        if markup.turn and markup.closes in template and prompt.endswith(markup.turn):
            return markup.answer_header
    return ""
