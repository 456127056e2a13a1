"""`/v1/chat/completions`, and the routes that an app's client calls beside it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from featuregap_rag import Policy
from featuregap_rag.backends.protocol import ReadAhead

from ..bodies import JsonRoute
from ..responses import Stream
from ..service import Service
from .own_model import OwnModel
from .relay import relay
from .request import ChatBody, Json, read_chat
from .review import Review
from .upstream import Refused, Upstream

Result = TypeVar("Result")

_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


async def _until_the_reply_ends() -> AsyncGenerator[AsyncExitStack, None]:
    async with AsyncExitStack() as stack:
        yield stack


Stack = Annotated[AsyncExitStack, Depends(_until_the_reply_ends)]


def chat_routes(service: Service, upstream: Upstream | None, policy: Policy | None) -> APIRouter:
    return _proxy_routes(service, upstream, policy) if upstream else _own_routes(service, policy)


def _own_routes(service: Service, policy: Policy | None) -> APIRouter:
    routes, model = APIRouter(prefix="/v1", route_class=JsonRoute), OwnModel(service.backend)

    @routes.post("/chat/completions")
    async def completions(body: ChatBody, stack: Stack) -> Response:
        if service.scorer.info.needs_logprobs:
            raise HTTPException(400, "this server has no model to write with; start it with --upstream")
        stack.enter_context(service.queue.holding(body.n or 1, held=1))
        chat = await asyncio.to_thread(read_chat, body)
        review = Review(service, policy, chat, "self", hides_logprobs=False)
        if body.stream:
            return _events(relay(await stack.enter_async_context(model.stream(chat)), review, ReadAhead()), {})
        return JSONResponse(await review.completion(await model.complete(chat)))

    @routes.get("/models")
    async def models() -> Json:
        return model.models()

    return routes


def _proxy_routes(service: Service, upstream: Upstream, policy: Policy | None) -> APIRouter:
    @asynccontextmanager
    async def lifespan(_app: Any) -> AsyncIterator[None]:
        yield
        await upstream.aclose()

    routes, scorer = APIRouter(prefix="/v1", route_class=JsonRoute, lifespan=lifespan), service.scorer

    @routes.post("/chat/completions")
    async def completions(body: ChatBody, request: Request, stack: Stack) -> Response:
        stack.enter_context(service.queue.holding(body.n or 1, held=1))
        chat, ahead = await asyncio.to_thread(read_chat, body), ReadAhead()
        if chat.passages:
            ahead = stack.enter_context(scorer.read_ahead(chat.question, chat.passages, history=chat.history))
        adds_logprobs = bool(chat.passages and scorer.info.needs_logprobs and not chat.fields.get("logprobs"))
        review = Review(service, policy, chat, "other", hides_logprobs=adds_logprobs)

        async def asking(send: Callable[[Json], Awaitable[Result]]) -> Result:
            """Some models refuse to give log-probabilities. The app then still gets its answer, unscored."""
            try:
                return await send(chat.fields | ({"logprobs": True} if adds_logprobs else {}))
            except Refused as refused:
                if not (adds_logprobs and b"logprob" in bytes(refused.response.body).lower()):
                    raise
            return await send(chat.fields)

        if body.stream:
            chunks, headers = await asking(lambda it: stack.enter_async_context(upstream.stream(it, request.headers)))
            return _events(relay(chunks, review, ahead), headers)
        completion, headers = await asking(lambda it: upstream.complete(it, request.headers))
        return JSONResponse(await review.completion(completion), headers=headers)

    @routes.get("/models")
    async def models(request: Request) -> Response:
        return await upstream.forward("models", request.headers)

    @routes.post("/embeddings")
    async def embeddings(body: Annotated[Json, Body()], request: Request) -> Response:
        return await upstream.forward("embeddings", request.headers, body)

    return routes


def _events(events: AsyncGenerator[str, None], headers: dict[str, str]) -> Stream:
    return Stream(events, headers=headers | _UNBUFFERED, media_type="text/event-stream")
