"""Renders messages with a tokenizer's chat template, whatever shape it wants them in."""

import json
import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any

from jinja2 import TemplateError

from ..errors import FeatureGapError
from ..text.prompts.prompt import Message

_REREADING_DAY = date(2025, 1, 1)  # today's date would move the score of a given answer at midnight
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")  # Transformers lets no function be passed in its place
_SWITCH = re.compile(r"(?<!\S)/\w{1,30}(?=[.,]?(?:\s|$))")  # such as SmolLM3's /no_think
_PLACEHOLDER = "\ue000system\ue000"

# Trial messages. Their numbers are looked for in the rendered text, to learn what a template shows.
_USER = {"role": "user", "content": "0451"}
_SYSTEM = {"role": "system", "content": "8128"}
_TOOL = {"name": "tool_6174", "arguments": {}}
_CALL = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "id": "call00001", "function": _TOOL}]}
_RESULT = {"role": "tool", "content": "1729", "tool_call_id": "call00001"}


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def render(self, messages: Sequence[Message], tools: Sequence[Message] = (), answered: bool = False) -> str:
        """Return the prompt's text. A model that writes is told today's date; with `answered` the date is fixed."""
        if any(message["role"] == "system" for message in messages) and not self._takes_system:
            messages = _without_system(messages)
        if any(message.get("tool_calls") for message in messages) and not self._shows_calls:
            messages = [self._with_calls_as_text(message) for message in messages]
        day = _REREADING_DAY if answered else date.today()
        try:
            return self._apply_keeping_system(messages, tools, day)
        except TemplateError as error:
            raise FeatureGapError(f"the model's chat template rejects these messages: {error}") from error

    @cached_property
    def _wants_parts(self) -> bool:
        """Whether content must be a list of parts. Some templates of models that see images drop a plain string."""
        return not self._shows(_USER["content"], [_USER], False) and self._shows(_USER["content"], [_USER], True)

    @cached_property
    def _takes_system(self) -> bool:
        return self._shows(_SYSTEM["content"], [_SYSTEM, _USER], self._wants_parts)

    @cached_property
    def _shows_calls(self) -> bool:
        return self._shows(str(_TOOL["name"]), [_USER, _CALL, _RESULT], self._wants_parts)

    def _shows(self, text: str, messages: Sequence[Message], as_parts: bool) -> bool:
        """Return whether the template renders these messages, and the text appears in the result."""
        try:
            return text in self._apply(messages, (), as_parts, _REREADING_DAY)
        except (TemplateError, TypeError):
            return False

    def _with_calls_as_text(self, message: Message) -> Message:
        """Return the message with its tool calls written out as the model is asked to write them."""
        lines = [message["content"]]
        for call in message.get("tool_calls") or ():
            function = call.get("function", call)
            written = json.dumps({"name": function["name"], "arguments": function["arguments"]}, ensure_ascii=False)
            written = written.replace("<", "\\u003c")  # so that no argument holds a control token
            if "<tool_call>" in str(self._tokenizer.chat_template):
                written = f"<tool_call>\n{written}\n</tool_call>"
            lines.append(written)
        return {**message, "content": "\n".join(lines).lstrip("\n")}

    def _apply_keeping_system(self, messages: Sequence[Message], tools: Sequence[Message], day: date) -> str:
        """Return the rendered messages, with the system message unchanged.

        Some templates cut their switches out of it, even out of a passage's URL. Such a template is given only the
        switches that stand alone, and the message is put back afterwards.
        """
        text = self._apply(messages, tools, self._wants_parts, day)
        system = messages[0]["content"].strip()
        if messages[0]["role"] != "system" or system in text:
            return text
        switches = "".join(dict.fromkeys(_SWITCH.findall(system)))
        stand_in = {**messages[0], "content": f"{_PLACEHOLDER}{switches}{_PLACEHOLDER}"}
        parts = self._apply([stand_in, *messages[1:]], tools, self._wants_parts, day).split(_PLACEHOLDER, 2)
        if len(parts) < 3:
            return text
        return parts[0] + system + parts[2]

    def _apply(self, messages: Sequence[Message], tools: Sequence[Message], as_parts: bool, day: date) -> str:
        if as_parts:
            messages = [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in messages]
        template = self._tokenizer.get_chat_template(tools=list(tools) or None)
        return self._tokenizer.apply_chat_template(
            list(messages),
            tools=list(tools) or None,
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
            chat_template=_TODAY.sub(lambda call: json.dumps(day.strftime(call[2])), template),
        )


def _without_system(messages: Sequence[Message]) -> list[Message]:
    """Return the messages with each system turn's text at the start of the user's next message."""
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
    if waiting:
        turns.append({"role": "user", "content": "\n\n".join(waiting)})
    return turns
