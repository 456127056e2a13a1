"""A chat request, and the question and passages that its answers are scored against."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from featuregap_rag.backends.protocol import MAX_ROWS_PER_CALL
from featuregap_rag.text.finding import find_prompt
from featuregap_rag.text.history import history_of, text_of
from featuregap_rag.text.passages import PASSAGE_SEPARATOR, passages_of

from ..bodies import Few

Json = dict[str, Any]

_TEXT_KEYS = ("text", "content", "page_content", "pageContent", "snippet")
_ROLES = {"developer": "system", "function": "tool"}
_NOT_LETTERS = re.compile(r"\W+")


def _document_text(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    if isinstance(data := document.get("data"), str | dict):  # Cohere's shape
        return _document_text(data)
    if (key := next((key for key in _TEXT_KEYS if key in document), None)) is None:
        raise ValueError(f"a document must be text, or an object with one of {', '.join(_TEXT_KEYS)}")
    return "\n".join(filter(None, [text_of(document.get("title")), text_of(document[key])]))


class _Message(BaseModel):
    model_config = ConfigDict(extra="allow")

    role: str
    content: str | Few[Json] | None = None


class _Hints(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str | None = None
    field: str | None = None


class ChatBody(BaseModel):
    """Only what the server itself must understand is checked. The rest is the writer's business."""

    model_config = ConfigDict(extra="allow")

    messages: Few[_Message] = Field(min_length=1)
    stream: bool | None = None
    n: int | None = Field(default=None, ge=1, le=MAX_ROWS_PER_CALL)
    stream_options: Json | None = None
    response_format: Json | None = None
    documents: str | Few[Annotated[str, BeforeValidator(_document_text)]] | None = None
    featuregap: _Hints | None = None


@dataclass(frozen=True)
class Chat:
    """`fields` is the request for the writer, without the server's own."""

    fields: Json
    question: str
    passages: Sequence[str]
    history: Sequence[Any]
    field: str | None
    was_given_passages: bool = False  # the messages lacked the documents, and now hold them

    @property
    def choices(self) -> int:
        return self.fields.get("n") or 1

    @property
    def wants_json(self) -> bool:
        return (self.fields.get("response_format") or {}).get("type") in ("json_object", "json_schema")


def read_chat(body: ChatBody) -> Chat:
    fields, hints = (
        body.model_dump(exclude_unset=True, exclude={"documents", "featuregap"}),
        body.featuregap or _Hints(),
    )
    messages = plain_messages(fields["messages"])
    documents = None if body.documents is None else passages_of(body.documents)
    found = find_prompt(messages, hints.question, documents) or find_prompt(messages)
    users = [at for at, message in enumerate(messages) if message["role"] == "user"]
    lacks_documents = bool(users and documents and not _shows_any(messages, documents))
    if found and not lacks_documents:
        passages = passages_of(found.passages) if documents is None else documents
        return Chat(fields, hints.question or found.question, passages, found.history, hints.field)
    question = hints.question or (messages[users[-1]]["content"] if users else "")
    earlier = (each for each in messages[: max(users, default=0)] if each["role"] in ("user", "assistant"))
    if documents and lacks_documents:
        asking = fields["messages"][users[-1]]
        asking["content"] = _after_documents(asking.get("content") or "", documents)
    return Chat(fields, question, documents or [], history_of(earlier), hints.field, lacks_documents)


def plain_messages(messages: Sequence[Json]) -> list[Json]:
    """With text for content, and the roles that chat templates know."""
    return [
        message | {"role": _ROLES.get(message["role"], message["role"]), "content": text_of(message.get("content"))}
        for message in messages
    ]


def _shows_any(messages: Sequence[Json], documents: Sequence[str]) -> bool:
    """Apps reflow, escape and shorten passages, so the letters of a line's opening are what is looked for."""
    shown = _NOT_LETTERS.sub("", " ".join(each["content"] for each in messages if each["role"] != "assistant"))
    openings = (max(document.splitlines(), key=len)[:80] for document in documents[:100])
    return any(_NOT_LETTERS.sub("", form) in shown for each in openings for form in (each, json.dumps(each)))


def _after_documents(content: str | list[Json], documents: Sequence[str]) -> str | list[Json]:
    opening = f"Context:\n{PASSAGE_SEPARATOR.join(documents)}\n\nQuestion: "
    return opening + content if isinstance(content, str) else [{"type": "text", "text": opening}, *content]
