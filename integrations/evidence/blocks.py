"""The providers' content blocks: which hold text, which documents, and which the results of their own searches."""

import json
from collections.abc import Mapping
from typing import Any

from featuregap_rag.text.prompts.history import text_of

from .passages import Document, Passage, result_passages

MEDIA = frozenset(
    {"image", "image_url", "input_image", "image_result", "audio", "input_audio", "video", "file", "input_file"}
)

_TEXTS = ("text", "input_text", "output_text")
_DOCUMENTS = ("search_result", "document", "text-plain")
_SEARCHES = ("file_search_call", "web_search_call")
_LABELS = ("title", "filename", "filepath", "source", "url")
_SEARCH_TEXTS = ("text", "snippet", "content")


def blocks_of(content: Any) -> list[Mapping[str, Any]]:
    """Return a message's content as a list of blocks."""
    blocks: list[Mapping[str, Any]] = []
    for block in content if isinstance(content, list | tuple) else [content]:
        if isinstance(block, str):
            blocks.append({"type": "text", "text": block})
        elif isinstance(block, Mapping):
            is_wrapped = block.get("type") == "non_standard" and isinstance(block.get("value"), Mapping)
            blocks.append(block["value"] if is_wrapped else block)
    return blocks


def kind_of(block: Mapping[str, Any]) -> str:
    return str(block.get("type", "text"))


def is_text(block: Mapping[str, Any]) -> bool:
    return kind_of(block) in _TEXTS


def is_commentary(block: Mapping[str, Any]) -> bool:
    """Say whether this is what a model says while it works, which OpenAI's Responses API sets apart from the answer."""
    return "commentary" in (block.get("phase"), (block.get("extras") or {}).get("phase"))


def is_document(block: Mapping[str, Any]) -> bool:
    return kind_of(block) in _DOCUMENTS


def shown_text(block: Mapping[str, Any]) -> str:
    """Return all that a model reads in a block of a user's message or a tool's result."""
    if is_text(block):
        return text_of(block)
    if is_document(block):
        return "".join(passage.page_content for passage in document_passages(block))
    if kind_of(block) in MEDIA:
        return ""
    return json.dumps(block.get("json", block), ensure_ascii=False, default=str)


def document_passages(block: Mapping[str, Any]) -> list[Passage]:
    """Return a document or a search result as one passage under its labels, or none if it holds no text."""
    source = block["source"] if isinstance(block.get("source"), Mapping) else {}
    texts = [text_of(block.get(key)) for key in _SEARCH_TEXTS] + [text_of(source)]
    if source.get("type") == "text":
        texts.append(text_of(source.get("data")))
    text = next(filter(str.strip, texts), "")
    if not text:
        return []
    labels = {key: block[key] for key in _LABELS if block.get(key) and isinstance(block[key], str)}
    heading = "".join(f"{key}: {label}\n" for key, label in labels.items())
    address = next((labels[key] for key in _LABELS[1:] if key in labels), None)
    metadata = labels | ({"source": address} if address else {})
    return [Passage(heading + text, Document(text, block.get("file_id"), metadata))]


def provider_passages(block: Mapping[str, Any]) -> list[Passage]:
    """Return what a provider's own tool found, from a block of an assistant's message or an item of a response."""
    kind = kind_of(block)
    if block.get("status") in ("error", "failed") or block.get("is_error"):
        return []
    if kind in _SEARCHES:
        return _found(block.get("results"))
    if kind in ("server_tool_result", "mcp_call"):
        return _found(block.get("output"))
    if kind == "code_interpreter_call":
        return _found(block.get("outputs"))
    if kind.endswith("_tool_result"):
        return _found(block.get("content"))
    if is_text(block):
        return _web_quotes(block)
    return []


def cited_passages(context: Any) -> list[Passage]:
    """Return the `citations` in the `context` of a message from Azure's search over your data."""
    return _found(context.get("citations")) if isinstance(context, Mapping) else []


def _found(results: Any) -> list[Passage]:
    passages = []
    for result in blocks_of(results):
        printed = result.get("logs") or result.get("stdout")
        if printed or result.get("type") == "text":
            passages += result_passages(text_of(printed or result))
        elif isinstance(result.get("content"), Mapping):  # a fetched page
            passages += document_passages({"url": result.get("url"), **result["content"]})
        elif isinstance(result.get("results"), list):  # LangChain's form of a web search
            passages += _found(result["results"])
        else:
            passages += document_passages(result)
    return passages


def _web_quotes(block: Mapping[str, Any]) -> list[Passage]:
    """Return the text that an answer cites from a web search, whose full results Anthropic encrypts."""
    passages = []
    for citation in blocks_of(block.get("citations") or block.get("annotations")):
        if citation.get("url") and citation.get("cited_text"):
            passages += document_passages({**citation, "text": citation["cited_text"]})
    return passages
