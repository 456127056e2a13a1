"""What a request asks, whichever of OpenAI's forms it has."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from featuregap_rag.text.passages import PASSAGE_SEPARATOR, passages_of
from featuregap_rag.text.prompts.finding import find_prompt
from featuregap_rag.text.prompts.history import text_of

from ...evidence import Evidence, EvidenceRule, Message, Passage, react
from ..bodies import Few, Json
from .side_tasks import is_side_task

OWN_FIELDS = ("documents", "featuregap")

_TEXT_KEYS = ("text", "content", "page_content", "pageContent", "snippet")
_NOT_LETTERS = re.compile(r"\W+")

Checked = TypeVar("Checked", bound=BaseModel)


def _document_text(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    if isinstance(document.get("data"), str | dict):  # Cohere's shape
        return _document_text(document["data"])
    key = next((key for key in _TEXT_KEYS if key in document), None)
    if key is None:
        raise ValueError(f"a document must be text, or an object with one of {', '.join(_TEXT_KEYS)}")
    return "\n".join(filter(None, [text_of(document.get("title")), text_of(document[key])]))


class Hints(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str | None = None
    field: str | None = None
    skip: bool = False


class Body(BaseModel):
    """Only what the server itself must understand is checked. The rest is the writer's business."""

    stream: bool | None = None
    tools: Few[Json] | None = None
    documents: str | Few[Annotated[str, BeforeValidator(_document_text)]] | None = None
    featuregap: Hints | None = None


@dataclass(frozen=True)
class Asked:
    evidence: Evidence
    field: str | None = None
    wants_json: bool = False
    may_call_tools: bool = False
    uses_react: bool = False  # its tools' calls are written as text
    is_side_task: bool = False


def checked(model: type[Checked], fields: Any) -> Checked:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from None


def for_the_writer(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in OWN_FIELDS}


def read_asked(rule: EvidenceRule, body: Body, messages: Sequence[Message], wants_json: bool) -> Asked:
    hints = body.featuregap or Hints()
    if hints.skip or _is_side_task(rule, body, messages):
        return Asked(Evidence(""), is_side_task=True)
    uses_react = react.uses_react(messages)
    has_tools = bool(body.tools) or uses_react
    if uses_react:
        messages = react.unfolded(messages)
    # Without tools, the app has done any retrieval, and may have put it in the user's message.
    messages = [replace(message, is_typed=has_tools) for message in messages]
    question = hints.question
    retrieved = None
    if body.documents is not None:
        documents = passages_of(body.documents)
        retrieved = [Passage(document) for document in documents]
        chat = [{"role": message.role, "content": message.text} for message in messages]
        prompt = None if question else find_prompt(chat, None, documents)
        if prompt:
            question = prompt.question
    evidence = rule.gather(messages, question=question, retrieved=retrieved, has_tools=has_tools)
    return Asked(evidence, hints.field, wants_json, has_tools, uses_react)


def _is_side_task(rule: EvidenceRule, body: Body, messages: Sequence[Message]) -> bool:
    """Tell whether this is a chat page's own task. A user can type one too, so it counts only without evidence."""
    if body.stream or body.tools or body.documents is not None or not is_side_task(messages):
        return False
    return not rule.gather(messages).passages


def unshown_documents(body: Body, messages: Sequence[Message]) -> str:
    """Return the text to put before the question, if the messages show none of the request's documents.

    Apps reflow, escape and shorten passages, so the letters of a line's opening are what is looked for.
    """
    documents = passages_of(body.documents)
    if not documents:
        return ""
    shown = _NOT_LETTERS.sub("", " ".join(message.text for message in messages if message.role != "assistant"))
    for document in documents[:100]:
        opening = max(document.splitlines(), key=len)[:80]
        if any(_NOT_LETTERS.sub("", form) in shown for form in (opening, json.dumps(opening))):
            return ""
    return f"Context:\n{PASSAGE_SEPARATOR.join(documents)}\n\nQuestion: "


def with_opening(messages: list[Json], opening: str, text_type: str) -> list[Json]:
    """Return the messages with this text before the user's last."""
    users = [index for index, message in enumerate(messages) if message.get("role") == "user"]
    if not (opening and users):
        return messages
    content = messages[users[-1]].get("content") or ""
    content = opening + content if isinstance(content, str) else [{"type": text_type, "text": opening}, *content]
    return [*messages[: users[-1]], messages[users[-1]] | {"content": content}, *messages[users[-1] + 1 :]]
