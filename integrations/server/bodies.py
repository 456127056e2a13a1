"""What the scoring routes accept. Lists stop at their first fault, so a million wrong items cost no more than one."""

import asyncio
import json
import re
from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, Any, TypeVar

import fastapi
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import from_json

from featuregap_rag import FeatureGapError
from featuregap_rag.backends.protocol import ChatMessage, ChatRequest, Request
from featuregap_rag.sampling import Sampling
from featuregap_rag.score import Writer
from featuregap_rag.text.logprobs import TokenLogprob
from featuregap_rag.text.prompts.history import history_of

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)

_MOST_VALUES = 2**21  # in a body; a parser that makes more would hold up every other caller

Json = dict[str, Any]
Item = TypeVar("Item")
Few = Annotated[list[Item], Field(fail_fast=True, max_length=10_000)]
Logprobs = Annotated[list[TokenLogprob], Field(fail_fast=True)]


def parse_json(text: str) -> Any:
    """Return the value, with U+FFFD for half a character, which JavaScript leaves where it cuts an emoji."""
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        return from_json(_ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text), allow_inf_nan=False)


async def read_json(request: fastapi.Request) -> Any:
    """Return a request's JSON, which is parsed off the event loop."""
    return await asyncio.to_thread(_parse_body, await request.body())


def _parse_body(body: bytes) -> Any:
    if body.count(b",") > _MOST_VALUES:
        raise fastapi.HTTPException(413, f"the body has more than {_MOST_VALUES:,} commas, so it is not parsed")
    try:
        return parse_json(body.decode(json.detect_encoding(body)))
    except ValueError as error:
        raise fastapi.HTTPException(422, f"the body is not JSON: {error}") from None


class _JsonRequest(fastapi.Request):
    async def json(self) -> Any:
        return await read_json(self)


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[fastapi.Request], Coroutine[Any, Any, fastapi.Response]]:
        handle = super().get_route_handler()

        async def handle_json(request: fastapi.Request) -> fastapi.Response:
            return await handle(_JsonRequest(request.scope, request.receive))

        return handle_json


def _turns(history: list[Any]) -> list[dict[str, str]]:
    try:
        return history_of(history)
    except FeatureGapError as error:
        raise ValueError(str(error)) from None


def _content(logprobs: Any) -> Any:
    return logprobs.get("content", logprobs) if isinstance(logprobs, Mapping) else logprobs


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str
    context: str | Few[str]
    history: Annotated[Few[Any], AfterValidator(_turns)] | None = None


class _Sampling(Sampling):
    stop: tuple[str, ...] = Field(default=(), fail_fast=True)


class AnswerBody(_Asked, _Sampling):
    pass


class ScoreBody(_Asked):
    answer: str | dict[str, Any] | list[Any]
    writer: Writer = "other"
    field: str | None = None
    logprobs: Annotated[Logprobs | None, BeforeValidator(_content)] = None


class RowBody(Request):
    context: Few[str]
    history: Few[dict[str, str]] = Field(default=[])
    logprobs: Logprobs | None = None
    sampling: _Sampling = _Sampling()


class ChatRowBody(ChatRequest):
    messages: Few[ChatMessage] = Field(min_length=1)
    tools: Few[dict[str, Any]] = Field(default=[])
    context: Few[str] | None = None
    sampling: _Sampling = _Sampling()
