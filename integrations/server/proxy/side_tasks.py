"""Requests that a chat interface makes for itself, such as for a title, and that ask for no answer to a user."""

import re
from collections.abc import Sequence

from featuregap_rag.text.prompts import marks
from featuregap_rag.text.prompts.finding import LONGEST_PROMPT

from ...evidence import Message

_TASK = re.compile(
    r"(?i)\b(?:generat|creat|writ|provid|suggest|re(?:phras|writ))\w*\b[^.\n]{0,100}"
    r"\b(?:title|tags|search quer(?:y|ies)|follow-up questions|standalone question|image generation)\b"
)
_PASTED_TURN = re.compile(r"(?im)^(?:user|human):")
_OPENING = 400  # characters within which the task is stated


def is_side_task(messages: Sequence[Message]) -> bool:
    """Say whether this is one message that states such a task and pastes a conversation in."""
    spoken = [message for message in messages if message.role != "system"]
    if len(spoken) != 1 or spoken[0].role != "user":
        return False
    text = spoken[0].text
    if len(text) > LONGEST_PROMPT or not _TASK.search(text, 0, _OPENING):
        return False
    return bool(marks.ASIDE_TAG.search(text) or marks.OWN_WORDS.search(text) or _PASTED_TURN.search(text))
