"""Chat messages where a file should have a question, an answer or a history."""

from typing import Any

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.text.prompts.history import history_of

from .records import BadRow


def messages_in(value: Any) -> list[dict[str, str]]:
    try:
        return history_of(value)
    except (FeatureGapError, TypeError, AttributeError):
        raise BadRow("must be a list of messages, each with a role and content") from None


def is_chat(value: Any) -> bool:
    """Whether it is a list that ends in a message. Other objects have a `role` too, but no content."""
    if not (isinstance(value, list) and value):
        return False
    if isinstance(value[-1], list | tuple) and next(iter(value[-1]), None) not in ("user", "human", "assistant", "ai"):
        return False  # a history takes any pair for a question and its answer
    try:
        return _last(value) is not None
    except BadRow:
        return False


def last_turn(value: list[Any], role: str) -> str:
    turn = _last(value)
    if turn is None or turn["role"] != role:
        raise BadRow(f"holds messages that do not end with the {role}'s; choose one, as in NAME[0].content")
    return turn["content"]


def _last(messages: list[Any]) -> dict[str, str] | None:
    """Alone, so that an agent's earlier words are not joined to it. A history must start with the user."""
    alone = messages_in(messages[-1:]) or messages_in([("user", "?"), messages[-1]])[1:]
    return alone[-1] if alone else None
