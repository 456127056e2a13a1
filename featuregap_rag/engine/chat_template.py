"""Renders messages with a tokenizer's chat template, whatever shape it wants them in, and alike on every day."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from ..errors import FeatureGapError
from ..text.prompt import Message

_DAY = date(2025, 1, 1)  # for templates that state today's date, which would move every score at midnight
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")  # Transformers lets no function be passed in its place
_USER, _SYSTEM = {"role": "user", "content": "0451"}, {"role": "system", "content": "8128"}


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def render(self, messages: Sequence[Message], tools: Sequence[Message] = ()) -> str:
        if any(message["role"] == "system" for message in messages) and not self._takes_system:
            messages = _without_system(messages)
        try:
            return self._apply(messages, tools, self._wants_parts)
        except TemplateError as error:
            raise FeatureGapError(f"the model's chat template rejects these messages: {error}") from error

    @cached_property
    def _wants_parts(self) -> bool:
        """Some templates of models that also see images drop a message that is a plain string."""
        return not self._shows([_USER], False) and self._shows([_USER], True)

    @cached_property
    def _takes_system(self) -> bool:
        return self._shows([_SYSTEM, _USER], self._wants_parts)

    def _shows(self, messages: Sequence[Message], as_parts: bool) -> bool:
        try:
            return messages[0]["content"] in self._apply(messages, (), as_parts)
        except (TemplateError, TypeError):
            return False

    def _apply(self, messages: Sequence[Message], tools: Sequence[Message], as_parts: bool) -> str:
        if as_parts:
            messages = [{**each, "content": [{"type": "text", "text": each["content"]}]} for each in messages]
        template = self._tokenizer.get_chat_template(tools=list(tools) or None)
        return self._tokenizer.apply_chat_template(
            list(messages),
            tools=list(tools) or None,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=_TODAY.sub(lambda call: json.dumps(_DAY.strftime(call[2])), template),
        )


def _without_system(messages: Sequence[Message]) -> list[Message]:
    """A system turn's text opens the user's next message."""
    turns: list[Message] = []
    waiting: list[str] = []
    for message in messages:
        if message["role"] == "system":
            waiting.append(message["content"])
        elif message["role"] == "user":
            turns.append({**message, "content": "\n\n".join([*waiting, message["content"]])})
            waiting = []
        else:
            turns.append(message)
    return [*turns, {"role": "user", "content": "\n\n".join(waiting)}] if waiting else turns
