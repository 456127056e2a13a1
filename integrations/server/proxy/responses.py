"""The Responses API: the request, and a response that comes whole."""

import asyncio
import uuid
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from featuregap_rag.score import METADATA_KEY

from ...evidence import EvidenceRule, blocks, read_message
from ...turn import Verdict
from ..bodies import Few, Json
from . import items
from .asked import Asked, Body, checked, for_the_writer, read_asked, unshown_documents, with_opening
from .conversations import SEARCH_RESULTS, Conversation
from .review import Review, metadata_of
from .upstream import Refused

LOGPROBS = "message.output_text.logprobs"

# All that is kept around a withheld draft: the request's settings and the counts.
_KEPT_OF_RESPONSE = (
    *("id", "object", "created_at", "completed_at", "model", "status", "error", "incomplete_details", "usage"),
    *("instructions", "metadata", "tools", "tool_choice", "parallel_tool_calls", "temperature", "top_p", "text"),
    *("max_output_tokens", "previous_response_id", "conversation", "service_tier", "store", "truncation", "user"),
)
_Id = Annotated[str, Field(pattern=r"^[\w=+-][\w.:=+-]*$")]  # it becomes a part of a path


class _ConversationId(BaseModel):
    id: _Id


class _Text(BaseModel):
    format: Json | None = None


class _ResponsesBody(Body):
    input: str | Few[Json] | None = None
    instructions: str | None = None
    previous_response_id: _Id | None = None
    conversation: _Id | _ConversationId | None = None
    include: Few[str] | None = None
    text: _Text | None = None
    background: bool | None = None


@dataclass(frozen=True)
class ResponseRequest:
    fields: Json  # for the writer
    asked: Asked


async def read_request(rule: EvidenceRule, conversation: Conversation, fields: Any) -> ResponseRequest:
    body = await asyncio.to_thread(checked, _ResponsesBody, fields)
    if body.background:
        raise HTTPException(400, "a `background` response is fetched later, when it could not be scored; leave it out")
    new_items = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input or []
    fields = await conversation.continue_from(for_the_writer(fields), new_items)
    messages = [read_message("system", body.instructions), *conversation.messages]
    answer_format = (body.text and body.text.format) or {}
    wants_json = answer_format.get("type") in ("json_object", "json_schema")
    asked = await asyncio.to_thread(read_asked, rule, body, messages, wants_json)
    if opening := await asyncio.to_thread(unshown_documents, body, messages):
        sent = fields["input"] if isinstance(fields.get("input"), list) else new_items
        fields["input"] = with_opening(sent, opening, "input_text")
    for tool in body.tools or ():  # without this, a provider does not say what its search found
        results = SEARCH_RESULTS.get(str(tool.get("type")))
        if results and results not in (fields.get("include") or ()):
            fields["include"] = [*(fields.get("include") or ()), results]
    return ResponseRequest(fields, asked)


def check_response(response: Any) -> None:
    output = response.get("output") if isinstance(response, dict) else None
    if isinstance(output, list) and all(isinstance(item, dict) for item in output):
        return
    if isinstance(response, dict) and response.get("error"):  # some gateways send it with the status 200
        raise Refused(JSONResponse({"error": response["error"]}, 502))
    raise HTTPException(502, "the upstream's reply is not a response")


async def decide(response: Json, review: Review, cut_text: str | None = None) -> Verdict:
    """Judge a response's answer, or `cut_text` where its stream ended before the response did."""
    output = response["output"]
    draft = review.turn(0).drafts[0]
    answers = [output[index] for index in items.answering(output)]
    draft.add_passages(passage for item in output for passage in blocks.provider_passages(item))
    logprobs = [token for item in answers for part in items.parts_of(item, "output_text") for token in _tokens(part)]
    draft.note({**response, "logprobs": logprobs}, is_whole=True)
    text = "\n\n".join(map(items.text_in, answers)) if cut_text is None else cut_text
    is_refusal = any(items.parts_of(item, "refusal") for item in answers)
    has_no_words = not answers and any(items.kind_of(item) == "image_generation_call" for item in output)
    return await review.decide(0, text, items.calls_tools(output) or has_no_words, is_refusal)


def shown_response(response: Json, verdict: Verdict, asked: Asked, sent: list[Json] | None = None) -> Json:
    """Return the response with its score, and what the policy shows in the place of its answer.

    `sent` are the items that a stream has begun already, whose last is the answer's message.
    """
    output = list(response["output"])
    if verdict.is_replaced:
        output = _replaced(output, verdict, asked, sent or [])
        response = {name: response[name] for name in _KEPT_OF_RESPONSE if name in response}
        if not verdict.draft.failure:
            response |= {"status": "completed", "incomplete_details": None}
    elif verdict.notice:
        last = items.answering(output)[-1]
        *others, part = blocks.blocks_of(output[last]["content"])
        output[last] = output[last] | {"content": [*others, {**part, "text": part.get("text", "") + verdict.notice}]}
        response = {name: value for name, value in response.items() if name != "output_text"}
    return response | {"output": output, METADATA_KEY: metadata_of(verdict)}


def _replaced(output: list[Json], verdict: Verdict, asked: Asked, sent: list[Json]) -> list[Json]:
    """Keep the tools' calls and, beside a call that the client must answer, the reasoning."""
    calls_tools = items.calls_tools(output)
    hidden = ("message",) if calls_tools else ("message", "reasoning")
    rest = [item for item in output[len(sent) :] if items.kind_of(item) not in hidden]
    if sent:
        before = output[: len(sent) - 1] if calls_tools else sent[:-1]
        return [*before, items.message_saying(sent[-1], verdict.text), *rest]
    if verdict.is_withheld and calls_tools:
        return rest
    answers = [output[index] for index in items.answering(output)] or [{"id": f"msg_{uuid.uuid4().hex}"}]
    return [*rest, items.message_saying(answers[0], verdict.text, verdict.is_withheld and asked.wants_json)]


def _tokens(part: Json) -> list[Any]:
    return part.get("logprobs") or []
