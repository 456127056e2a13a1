"""OpenAI's and Azure's routes."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from featuregap_rag.backends.protocol import current_caller
from featuregap_rag.score import METADATA_KEY, Writer

from ..bodies import Json, read_json
from ..responses import EventStream, Stream
from ..service import Service
from . import chat, completions, paths, responses
from .asked import Asked
from .chat_stream import ChatStream
from .conversations import Conversation, ResponseStore
from .events import Event, comment_event, data_event
from .own_model import OwnModel
from .responses_stream import ResponseStream
from .review import Review, Scores
from .upstream import Call, Refused, Upstream, headers_for_client

Result = TypeVar("Result")

SKIP_HEADER = "X-FeatureGap-Skip"

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


async def _until_the_reply_ends() -> AsyncGenerator[AsyncExitStack, None]:
    async with AsyncExitStack() as stack:
        yield stack


Stack = Annotated[AsyncExitStack, Depends(_until_the_reply_ends)]


def proxy_routes(service: Service, upstream: Upstream | None, skip_models: Collection[str]) -> APIRouter:
    routes = APIRouter()
    proxy = _Proxy(service, skip_models)

    def add_root(root: str) -> None:
        @routes.api_route(f"/{root}/{{path:path}}", methods=_METHODS, include_in_schema=False)
        async def handle(path: str, request: Request, stack: Stack) -> Response:
            call = Call(upstream, request, root) if upstream else None
            return await proxy.handle(request, stack, call, path.removesuffix("/"))

    for root in ("v1", "openai/v1", "openai"):
        add_root(root)
    return routes


class _Proxy:
    def __init__(self, service: Service, skip_models: Collection[str]) -> None:
        self._service = service
        self._skip_models = skip_models
        self._scores = Scores()
        self._store = ResponseStore()

    async def handle(self, request: Request, stack: AsyncExitStack, call: Call | None, path: str) -> Response:
        route = paths.route_of(path)
        asked = f"{request.method} {route}"
        collection, _, name = route.partition("/")
        if request.method == "GET" and collection == "scores":
            return await self._score(request, name)
        if call is None:
            return await self._own(request, stack, asked)
        if asked in ("POST chat/completions", "POST completions"):
            return await self._chat(request, stack, call, path, is_text=route == "completions")
        if asked == "POST responses":
            return await self._response(request, stack, call, path)
        if collection == "responses" and (shown := self._store.shown(current_caller.get(), name)):
            if request.method == "GET":
                return JSONResponse(shown)
            if request.method == "DELETE":
                self._store.responses.forget((current_caller.get(), name))
        if not paths.carries_no_answer(request.method, route):
            raise paths.refusal(request.method, route)
        response = await stack.enter_async_context(aclosing(await call.forward(path)))
        kind = response.headers.get("content-type")
        return Stream(response.aiter_bytes(), response.status_code, headers_for_client(response), kind)

    async def _score(self, request: Request, reply_id: str) -> Response:
        scores = await self._scores.get(current_caller.get(), reply_id)
        if not scores:
            raise HTTPException(404, "no recent reply to this key has that id")
        return JSONResponse({"id": reply_id, METADATA_KEY: scores[0], "choices": scores})

    async def _own(self, request: Request, stack: AsyncExitStack, asked: str) -> Response:
        model = OwnModel(self._service.backend)
        if asked == "GET models":
            return JSONResponse({"object": "list", "data": [model.description]})
        if asked == f"GET models/{model.description['id']}":
            return JSONResponse(model.description)
        if asked != "POST chat/completions":
            raise HTTPException(404, "without --upstream, only chat completions and models are served")
        if self._service.scorer.info.needs_logprobs:
            raise HTTPException(400, "this server has no model to write with; start it with --upstream")
        asking = await self._read_chat(request, stack, chat.read_chat)
        review = self._review(request, stack, asking.fields, asking.asked, "self")
        if asking.fields.get("stream"):
            chunks = await stack.enter_async_context(model.stream(asking))
            return EventStream(_written(ChatStream(asking, review, False).relay(chunks)), review.headers())
        completion = await chat.reviewed(await model.complete(asking), review, False)
        return JSONResponse(completion, headers=review.headers())

    async def _chat(self, request: Request, stack: AsyncExitStack, call: Call, path: str, is_text: bool) -> Response:
        asking = await self._read_chat(request, stack, completions.read_completion if is_text else chat.read_chat)
        review = self._review(request, stack, asking.fields, asking.asked, "other")
        adds_logprobs = self._needs_logprobs(review) and not asking.fields.get("logprobs")
        more = {"logprobs": 1 if is_text else True} if adds_logprobs else {}
        translate: Callable[[Json], Json] = completions.from_chat if is_text else dict
        if asking.fields.get("stream"):
            response = await _asking(call.open_stream, path, asking.fields, more)
            chunks = call.events(await stack.enter_async_context(aclosing(response)))
            if is_text:
                chunks = completions.chunks_as_chat(chunks)
            relayed = ChatStream(asking, review, adds_logprobs).relay(chunks)
            return EventStream(_written(relayed, translate), headers_for_client(response) | review.headers())
        completion, headers = await _asking(call.post, path, asking.fields, more)
        if is_text:
            completion = completions.as_chat(completion, "message")
        completion = await chat.reviewed(completion, review, adds_logprobs)
        return JSONResponse(translate(completion), headers=headers | review.headers())

    async def _response(self, request: Request, stack: AsyncExitStack, call: Call, path: str) -> Response:
        conversation = Conversation(self._store, current_caller.get(), call, self._service.setup.guards)
        asking = await responses.read_request(self._service.setup.rule, conversation, await read_json(request))
        review = self._review(request, stack, asking.fields, asking.asked, "other")
        more = {}
        if self._needs_logprobs(review):
            more["include"] = list(dict.fromkeys([*(asking.fields.get("include") or ()), responses.LOGPROBS]))
        if asking.fields.get("stream"):
            stream = await _asking(call.open_stream, path, asking.fields, more)
            events = call.events(await stack.enter_async_context(aclosing(stream)))
            relayed = ResponseStream(review, conversation).relay(events)
            return EventStream(_written(relayed), headers_for_client(stream) | review.headers())
        response, headers = await _asking(call.post, path, asking.fields, more)
        responses.check_response(response)
        conversation.began(str(response.get("id")))
        verdict = await responses.decide(response, review)
        shown = responses.shown_response(response, verdict, review.asked)
        return JSONResponse(await conversation.ended(shown, verdict.is_replaced), headers=headers | review.headers())

    async def _read_chat(self, request: Request, stack: AsyncExitStack, read: Callable[..., chat.Chat]) -> chat.Chat:
        asking = await asyncio.to_thread(read, self._service.setup.rule, await read_json(request))
        stack.enter_context(self._service.queue.holding(asking.choices, held=1))
        return asking

    def _review(self, request: Request, stack: AsyncExitStack, fields: Json, asked: Asked, writer: Writer) -> Review:
        is_skipped = request.headers.get(SKIP_HEADER, "").casefold() in ("true", "1")
        if is_skipped or str(fields.get("model")) in self._skip_models:
            asked = replace(asked, evidence=replace(asked.evidence, passages=()), is_side_task=True)
        return stack.enter_context(Review(self._service, self._scores, current_caller.get(), asked, writer))

    def _needs_logprobs(self, review: Review) -> bool:
        may_be_scored = review.asked.evidence.passages or review.asked.may_call_tools
        return bool(may_be_scored and self._service.scorer.info.needs_logprobs and not review.asked.is_side_task)


async def _asking(send: Callable[[str, Json], Awaitable[Result]], path: str, fields: Json, more: Json) -> Result:
    """Send the request with `more`, or without if the model refuses log-probabilities. It is then not scored."""
    try:
        return await send(path, fields | more)
    except Refused as refused:
        if not (more and b"logprob" in bytes(refused.response.body).lower()):
            raise
    return await send(path, fields)


async def _written(
    events: AsyncGenerator[Json | Event, None], translate: Callable[[Json], Any] = dict
) -> AsyncGenerator[str, None]:
    async with aclosing(events):
        async for event in events:
            if isinstance(event, dict):
                yield data_event(
                    translate(event), event["type"] if "sequence_number" in event and "type" in event else ""
                )
            elif event.comment is not None:
                yield comment_event(event.comment)
            else:
                yield f"data: {event.data}\n\n"
