"""The writer that is the scorer's model. It speaks as an upstream does, and its choices bring their own score."""

import json
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field

from featuregap_rag.backends.protocol import Backend, ChatRequest, Reply
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.prompts.history import text_of

from ..bodies import Few, Json
from ..responses import openai_error
from .asked import checked
from .chat import Chat
from .events import Event

_ROLES = {"developer": "system", "function": "tool"}


class _TextFormat(BaseModel):
    type: Literal["text"]


class _Settings(BaseModel):
    """What the model honours. A value that it cannot, such as a JSON schema, is refused and not ignored."""

    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    seed: int | None = None
    stop: str | Few[str] | None = None
    tools: Few[Json] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: _TextFormat | None = None
    logprobs: Literal[False] | None = None


class OwnModel:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @property
    def description(self) -> Json:
        return {"id": self._backend.info.model, "object": "model", "created": 0, "owned_by": "featuregap"}

    async def complete(self, chat: Chat) -> Json:
        replies = [_checked(reply) for reply in await self._backend.arun(self._requests(chat))]
        choices = [_ending(index, reply) | {"message": _message(reply)} for index, reply in enumerate(replies)]
        return self._head("chat.completion") | {"choices": choices, "usage": _usage(replies)}

    @asynccontextmanager
    async def stream(self, chat: Chat) -> AsyncIterator[AsyncGenerator[Json | Event, None]]:
        """Wait for the first chunk, so that a prompt which is too long still gets its HTTP status."""

        async def all_chunks() -> AsyncGenerator[Json | Event, None]:
            yield first
            try:
                async for chunk in chunks:
                    yield chunk
            except HTTPException as error:
                yield openai_error(error.detail, error.status_code)

        async with aclosing(self._chunks(chat)) as chunks:
            first = await anext(chunks)
            yield all_chunks()

    async def _chunks(self, chat: Chat) -> AsyncGenerator[Json, None]:
        head = self._head("chat.completion.chunk")
        replies = []
        for index, request in enumerate(self._requests(chat)):
            async with aclosing(self._backend.astream(request)) as events:
                async for event in events:
                    if isinstance(event, str):
                        yield head | {"choices": [{"index": index, "delta": {"content": event}, "finish_reason": None}]}
                        continue
                    replies.append(_checked(event))
                    rest = {name: value for name, value in _message(event).items() if name not in ("role", "content")}
                    yield head | {"choices": [_ending(index, event) | {"delta": rest}]}
        if (chat.fields.get("stream_options") or {}).get("include_usage"):
            yield head | {"choices": [], "usage": _usage(replies)}

    def _requests(self, chat: Chat) -> list[ChatRequest]:
        settings = checked(_Settings, chat.fields)
        tools = [] if settings.tool_choice == "none" else settings.tools or []
        if tools and not self._backend.info.supports_tools:
            raise HTTPException(400, f"the chat template of {self._backend.info.model} has no place for tools")
        sampling = settings.model_dump(include={"temperature", "top_p", "top_k"}, exclude_none=True)
        sampling["max_new_tokens"] = settings.max_completion_tokens or settings.max_tokens
        stops = [settings.stop] if isinstance(settings.stop, str) else settings.stop or []
        sampling["stop"] = [stop for stop in stops if stop]
        asked: Json = {"messages": self._messages(chat), "tools": tools}
        question, passages = chat.asked.evidence.in_prompt
        if passages:
            asked |= {"question": question, "context": passages}
        seeds = [None if settings.seed is None else settings.seed + index for index in range(chat.choices)]
        return [ChatRequest.model_validate(asked | {"sampling": sampling | {"seed": seed}}) for seed in seeds]

    def _messages(self, chat: Chat) -> list[Json]:
        given = chat.fields["messages"]
        parts = (part for message in given if isinstance(message.get("content"), list) for part in message["content"])
        if any(part.get("type", "text") != "text" for part in parts):
            raise HTTPException(400, "the model reads only text, and a message holds another kind of content")
        if chat.was_given_passages and all(message["role"] in ("user", "assistant") for message in given):
            evidence = chat.asked.evidence
            return self._backend.info.template.fill(*evidence.in_prompt, evidence.history).messages
        return [_with_parsed_arguments(_plain(message)) for message in given]

    def _head(self, kind: str) -> Json:
        name = f"chatcmpl-{uuid.uuid4().hex}"
        model = self._backend.info.model
        return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _checked(reply: Reply) -> Reply:
    score = reply.score
    if score.status in ("too_long", "error") and not score.answer:
        raise HTTPException(400 if score.status == "too_long" else 500, f"the model could not answer: {score.detail}")
    return reply


def _ending(index: int, reply: Reply) -> Json:
    if reply.tool_calls:
        reason = "tool_calls"
    elif reply.score.truncated:
        reason = "length"
    else:
        reason = "stop"
    return {"index": index, "finish_reason": reason, "logprobs": None, METADATA_KEY: reply.score}


def _message(reply: Reply) -> Json:
    functions = ({"name": call["name"], "arguments": json.dumps(call["arguments"])} for call in reply.tool_calls)
    calls = [
        {"index": index, "id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        for index, function in enumerate(functions)
    ]
    more = {"tool_calls": calls, "reasoning_content": reply.reasoning}
    content = reply.score.answer or (None if calls else "")
    return {"role": "assistant", "content": content} | {name: value for name, value in more.items() if value}


def _usage(replies: Sequence[Reply]) -> Json:
    read = replies[0].input_tokens
    written = sum(reply.output_tokens for reply in replies)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _plain(message: Json) -> Json:
    """Return the message with text for content, and a role that chat templates know."""
    return message | {"role": _ROLES.get(message["role"], message["role"]), "content": text_of(message.get("content"))}


def _with_parsed_arguments(message: Json) -> Json:
    """Return the message with each call's arguments as a dictionary, as chat templates expect. OpenAI sends text."""
    with suppress(KeyError, TypeError, ValueError):
        for call in message["tool_calls"]:
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message
