"""A context as plain passages, whichever framework retrieved it."""

from collections.abc import Iterable
from typing import Any

from ..errors import FeatureGapError

#: A string, or a list of strings, LangChain documents or LlamaIndex nodes.
Context = str | Iterable[Any]

PASSAGE_SEPARATOR = "\n\n"
_SOURCE_KEYS = ("source", "url", "file_path", "file_name", "title")


def passages_of(context: Context | None) -> list[str]:
    """Return the passages that hold any text. `Sentence.source` and `Sentence.cited` count among these."""
    texts = (_text_of(passage).strip() for passage in _items(context))
    return [text for text in texts if text]


def items_of(context: Context | None) -> list[Any]:
    """Return the document, node or string behind each of `passages_of`."""
    return [passage for passage in _items(context) if _text_of(passage).strip()]


def sources_of(context: Context | None) -> list[str | None]:
    """Return where each of `passages_of` came from, by its metadata or its id."""
    names = []
    for item in items_of(context):
        metadata = getattr(item, "metadata", None) or {}
        own = (getattr(item, name, None) for name in ("id", "node_id"))
        name = next(filter(None, [*map(metadata.get, _SOURCE_KEYS), *own]), None)
        names.append(None if name is None else str(name))
    return names


def _items(context: Context | None) -> Iterable[Any]:
    if context is None:
        return []
    if isinstance(context, str) or hasattr(context, "page_content") or hasattr(context, "get_content"):
        return [context]
    if isinstance(context, dict) or not isinstance(context, Iterable):
        raise FeatureGapError(f"a context must be text or a list of passages, not {type(context).__name__}")
    return context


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
