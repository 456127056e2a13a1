"""A context as plain passages, whichever framework retrieved it."""

from collections.abc import Iterable
from typing import Any

from ..errors import FeatureGapError

#: A string, or a list of strings, LangChain documents or LlamaIndex nodes.
Context = str | Iterable[Any]

PASSAGE_SEPARATOR = "\n\n"


def passages_of(context: Context | None) -> list[str]:
    """The passages that hold any text."""
    if context is None:
        return []
    is_one = isinstance(context, str) or hasattr(context, "page_content") or hasattr(context, "get_content")
    if not is_one and (isinstance(context, dict) or not isinstance(context, Iterable)):
        raise FeatureGapError(f"a context must be text or a list of passages, not {type(context).__name__}")
    return [text for passage in ([context] if is_one else context) if (text := _text_of(passage).strip())]


def join_passages(context: Context | None) -> str:
    return PASSAGE_SEPARATOR.join(passages_of(context))


def _text_of(passage: Any) -> str:
    if isinstance(passage, str):
        return passage
    if hasattr(passage, "page_content"):
        return passage.page_content
    if hasattr(passage, "get_content"):
        return passage.get_content(metadata_mode="llm")  # the node as LlamaIndex shows it to a model
    raise FeatureGapError(f"a passage must be text, a document or a node, not {type(passage).__name__}")
