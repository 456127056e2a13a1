"""What an agent's tools gave it as evidence. Whatever a model wrote is none, though a tool hands it back."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from featuregap_rag.text.passages import PASSAGE_SEPARATOR
from featuregap_rag.text.words import words_of

from .messages import blocks_in, last_question, text_in
from .passages import Passage, Shown, squash

EVIDENCE_KEY = "featuregap_evidence"
RETURNED_DIRECTLY = "a tool's result was returned as it is"

_BOOKKEEPING = ("write_todos",)
_ENDS_A_SENTENCE = (".", "!", "。")
_ENDS_A_QUOTE = r"(?=[.!?]?(?:['\"”»)\]:,<]|\\n|[ \t]*$))"
_SHORTEST_CLAIM, _LONGEST_FRAME = 4, 8  # words
_SHORTEST_ASIDE = 40  # letters beside a result's documents that are more than their labels


def tool_names(tools: Iterable[Any] | None) -> set[str] | None:
    """Of tools, functions or names, or of a single one."""
    if tools is None:
        return None
    given = [tools] if isinstance(tools, str) or callable(tools) or hasattr(tools, "name") else tools
    return {str(getattr(each, "name", None) or getattr(each, "__name__", each)) for each in given}


def is_evidence(tool: str | None, retrieval_tools: Collection[str] | None) -> bool:
    return tool not in _BOOKKEEPING if retrieval_tools is None else tool in retrieval_tools


def tool_results(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """What tools returned since the user last spoke."""
    turn = messages[last_question(messages)[0] + 1 :]
    return [message for message in turn if isinstance(message, ToolMessage) and message.status != "error"]


def tool_passages(
    messages: Sequence[BaseMessage],
    question: str,
    retrieval_tools: Collection[str] | None = None,
    traced: Mapping[str, list[Passage]] | None = None,
) -> list[Passage]:
    """`traced` has, by its call's id, the evidence of each tool in which a retriever or a model was seen to run."""
    results, passages = {id(each) for each in tool_results(messages)}, []
    names: dict[str | None, str] = {}
    said: list[str] = []
    for message in messages:
        for call in message.tool_calls if isinstance(message, AIMessage) else ():
            names[call["id"]] = call["name"]
            said += claims_in(call["args"], question)
        if not (isinstance(message, ToolMessage) and id(message) in results):
            continue
        if is_evidence(names.get(message.tool_call_id, message.name), retrieval_tools):
            stored = message.response_metadata.get(EVIDENCE_KEY)
            known = (traced or {}).get(message.tool_call_id) if stored is None else [*map(Passage.load, stored)]
            passages += without(said, passages_in(message) if known is None else known)
    return distinct(passages)


def passages_in(result: ToolMessage, retrieved: Iterable[Document] = ()) -> list[Passage]:
    """The documents that stand in a result, and its other paragraphs."""
    if result.response_metadata.get("context_editing", {}).get("cleared"):
        return []
    artifact = result.artifact if isinstance(result.artifact, list) else [result.artifact]
    documents = [each for each in artifact if isinstance(each, Document)] or retrieved
    passages = Shown(text_in(result)).passages(documents)
    shown = [squash(each.page_content) for each in passages]
    for text, document in blocks_in(result):
        for part in [text] if document else text.split(PASSAGE_SEPARATOR):
            letters = squash(part)
            for each in shown:
                letters = "" if letters in each else letters.replace(each, "")
            if len(letters) >= (_SHORTEST_ASIDE if shown else 1) and letters == squash(part):
                passages.append(Passage(part, document))
    return passages


def without(said: Iterable[str], passages: Iterable[Passage]) -> list[Passage]:
    """Cuts out what a model said, where it stands as a whole, and drops a passage that only framed it."""
    forms = {form for text in said for form in (text, json.dumps(text)[1:-1], repr(text)[1:-1])}
    kept = []
    for passage in passages:
        text = passage.page_content
        for form in () if passage.document else sorted((each for each in forms if each in text), key=len, reverse=True):
            ending = "" if form.endswith(_ENDS_A_SENTENCE) else _ENDS_A_QUOTE
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(form)}{ending}", "", text, flags=re.MULTILINE)
        if text == passage.page_content:
            kept.append(passage)
        elif len(set(words_of(text))) > _LONGEST_FRAME or re.search(r"\d", text):
            kept.append(Passage(text))
    return kept


def claims_in(arguments: Any, question: str) -> list[str]:
    """A name or a few keywords are no claim, and a result needs them to say what it is about."""
    asked = squash(question).casefold()
    return [
        text
        for text in texts_in(arguments)
        if len(words_of(text)) >= (2 if re.search(r"\d", text) else _SHORTEST_CLAIM)
        if squash(text).casefold() not in asked
    ]


def said_in(reply: BaseMessage) -> list[str]:
    """A model's reply in the parts in which a tool may pass it on."""
    values: list[Any] = [str(reply.text), *(call["args"] for call in getattr(reply, "tool_calls", ()))]
    with suppress(ValueError, RecursionError):
        values.append(json.loads(reply.text))
    return list(texts_in(values))


def texts_in(value: Any) -> Iterator[str]:
    """Every paragraph of every text in nested values."""
    if isinstance(value, str):
        yield from dict.fromkeys(filter(None, map(str.strip, [value, *value.split(PASSAGE_SEPARATOR)])))
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(inner)


def distinct(passages: Iterable[Passage]) -> list[Passage]:
    firsts: dict[str, Passage] = {}
    for passage in passages:
        firsts.setdefault(passage.page_content.strip(), passage)
    return list(firsts.values())


def results_in(output: Any) -> list[ToolMessage]:
    """A tool returns a message, or a command that adds some."""
    update = getattr(output, "update", None)
    messages = update.get("messages", []) if isinstance(update, Mapping) else [output]
    return [each for each in (messages if isinstance(messages, list) else [messages]) if isinstance(each, ToolMessage)]
