"""Chat completions: the request, and a reply that comes whole."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from featuregap_rag import Score
from featuregap_rag.backends.protocol import MAX_ROWS_PER_CALL
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.prompts.history import text_of

from ...draft import Draft
from ...evidence import EvidenceRule, Message, ToolCall, blocks, read_message
from ...generation import AGAINST_KEY
from ...turn import Verdict
from ..bodies import Few, Json
from .asked import Asked, Body, checked, for_the_writer, read_asked, unshown_documents, with_opening
from .review import Review, metadata_of
from .upstream import Refused

# All that is kept of and around a withheld draft. Servers quote theirs in fields that no list of ours could name.
_KEPT_OF_REPLY = ("id", "object", "created", "model", "usage", "system_fingerprint", "service_tier", "provider")
_KEPT_OF_CHOICE = ("index", "error", "native_finish_reason", "content_filter_results")
_KEPT_OF_MESSAGE = ("refusal", "context")
_CALLS = ("tool_calls", "function_call")
#: A provider needs these back with a call's result, so they stay beside a call.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")


class _Message(BaseModel):
    role: str
    content: str | Few[Json] | None = None
    tool_calls: Few[Json] | None = None
    tool_call_id: str | None = None
    name: str | None = None


class ChoicesBody(Body):
    n: int | None = Field(default=None, ge=1, le=MAX_ROWS_PER_CALL)
    stream_options: Json | None = None
    response_format: Json | None = None
    functions: Few[Json] | None = None


class _ChatBody(ChoicesBody):
    messages: Few[_Message] = Field(min_length=1)


class _Part(BaseModel):
    content: str | list[Any] | None = None


class Choice(BaseModel, strict=True):
    index: int = 0
    finish_reason: str | None = None
    logprobs: Json | None = None
    delta: _Part | None = None


class _WholeChoice(Choice):
    message: _Part


class _Completion(BaseModel):
    choices: list[_WholeChoice]


@dataclass(frozen=True)
class Chat:
    fields: Json  # for the writer
    asked: Asked
    choices: int = 1
    was_given_passages: bool = False  # the messages lacked the documents, and now hold them


def read_chat(rule: EvidenceRule, fields: Any) -> Chat:
    body = checked(_ChatBody, fields)
    body.tools = body.tools or body.functions
    messages = [_read(message) for message in fields["messages"]]
    opening = unshown_documents(body, messages)
    wants_json = (body.response_format or {}).get("type") in ("json_object", "json_schema")
    asked = read_asked(rule, body, messages, wants_json)
    shown = with_opening(fields["messages"], opening, "text")
    return Chat(for_the_writer(fields) | {"messages": shown}, asked, body.n or 1, bool(opening))


def _read(message: Json) -> Message:
    calls = []
    for call in [*(message.get("tool_calls") or ()), {"function": message.get("function_call")}]:
        function = call.get("function") or call.get("custom")
        if isinstance(function, dict):
            arguments = function.get("arguments", function.get("input"))
            calls.append(ToolCall(str(call.get("id")), str(function.get("name")), arguments))
    known = {"calls": calls, "call_id": message.get("tool_call_id"), "tool": message.get("name")}
    read = read_message(message["role"], message.get("content"), **known)
    return replace(read, passages=[*read.passages, *blocks.cited_passages(message.get("context"))])


async def reviewed(completion: Json, review: Review, hides_logprobs: bool) -> Json:
    """Return the completion with each choice's score, and with what the policy shows in the place of its text."""
    if completion.get("error"):  # some gateways send it with the status 200
        raise Refused(JSONResponse({"error": completion["error"]}, 502))
    try:
        _Completion.model_validate(completion)
    except ValidationError:
        raise HTTPException(502, "the upstream's reply is not a chat completion") from None
    given = completion["choices"]
    verdicts = await asyncio.gather(*(_decide(review, at, choice, completion) for at, choice in enumerate(given)))
    choices = [_shown(choice, verdict, review.asked) for choice, verdict in zip(given, verdicts, strict=True)]
    if hides_logprobs:
        choices = [choice | {"logprobs": None} for choice in choices]
    if any(verdict.is_replaced for verdict in verdicts):
        completion = neutral(completion)
    first_score = {METADATA_KEY: choices[0][METADATA_KEY]} if choices else {}
    return completion | {"choices": choices} | first_score


async def _decide(review: Review, index: int, choice: Json, completion: Json) -> Verdict:
    message = choice["message"]
    text = take(review.turn(index).drafts[0], completion.get("id"), choice, message)
    return await review.decide(index, text, has_calls(message), bool(message.get("refusal")))


def _shown(choice: Json, verdict: Verdict, asked: Asked) -> Json:
    message = choice["message"]
    calls_tools = has_calls(message)
    reason = finish_reason(choice.get("finish_reason"), verdict, calls_tools)
    if verdict.is_replaced:
        replacement = replacing(verdict, verdict.text, asked, calls_tools)
        message = {"role": "assistant", "content": None} | kept_of_message(message, calls_tools) | replacement
        choice = kept_of_choice(choice) | {"logprobs": None}
    elif verdict.notice:
        message = message | {"content": text_in(message) + verdict.notice}
    return choice | {"message": message, "finish_reason": reason, METADATA_KEY: metadata_of(verdict)}


def take(draft: Draft, reply_id: Any, choice: Json, part: Json) -> str:
    """Tell the draft of a choice with its `message` or `delta`, and return the text in it."""
    own = choice.pop(METADATA_KEY, None)
    if isinstance(own, Score) and draft.evidence.passages:
        draft.attached = own.as_metadata(own.answer) | {AGAINST_KEY: draft.evidence.digest}
    draft.note({"id": reply_id, "choices": [choice]})
    draft.add_passages(blocks.cited_passages(part.get("context")))
    return text_in(part)


def text_in(part: Json) -> str:
    """Return the text of a message or delta. Some servers send blocks, with the reasoning among them."""
    return "".join(text_of(block) for block in blocks.blocks_of(part.get("content")) if blocks.is_text(block))


def has_calls(part: Json) -> bool:
    return any(part.get(name) for name in _CALLS)


def replacing(verdict: Verdict, text: str, asked: Asked, calls_tools: bool) -> Json:
    """Return the fields that carry the policy's text. A client that asked for JSON expects a `refusal`."""
    if verdict.is_withheld and calls_tools:
        return {}
    return {"refusal" if verdict.is_withheld and asked.wants_json else "content": text}


def finish_reason(given: str | None, verdict: Verdict, calls_tools: bool) -> str | None:
    return "stop" if verdict.is_overruled and not (calls_tools or verdict.draft.failure) else given


def neutral(reply: Json) -> Json:
    return _only(reply, _KEPT_OF_REPLY)


def kept_of_choice(choice: Json) -> Json:
    return _only(choice, _KEPT_OF_CHOICE)


def kept_of_message(part: Json, calls_tools: bool) -> Json:
    return _only(part, (*_KEPT_OF_MESSAGE, *_CALLS, *_REASONING) if calls_tools else _KEPT_OF_MESSAGE)


def _only(fields: Json, names: Sequence[str]) -> Json:
    return {name: fields[name] for name in names if fields.get(name) is not None}
