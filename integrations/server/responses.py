"""Errors in the shape that a route's clients read, and streams that stop their source."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

LONGEST_SILENCE = 5.0  # seconds; gateways drop a connection that looks idle

_OWN_PATH = re.compile(r"/(?:v1/(?:score|answer|batch|stream|info|read-ahead/[^/]+)|health|metrics)\Z")
_UNBUFFERED = {"cache-control": "no-cache", "x-accel-buffering": "no"}


def is_openai_path(path: str) -> bool:
    return not _OWN_PATH.search(path)


def openai_error(message: str, status: int) -> dict[str, dict[str, str | None]]:
    kind = "invalid_request_error"
    if status >= 500:
        kind = "server_error"
    elif status == 429:
        kind = "rate_limit_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_response(path: str, error: HTTPException) -> JSONResponse:
    if not is_openai_path(path):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    status = 400 if error.status_code == 422 else error.status_code
    return JSONResponse(openai_error(error.detail, status), status, error.headers)


class Stream(StreamingResponse):
    """The gate cancels it when the client leaves. Starlette's own would leave the source to the garbage collector."""

    body_iterator: AsyncGenerator[Any, None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.body_iterator):
            await self.stream_response(send)


class EventStream(Stream):
    """Sends a comment whenever it has been silent for long, as while a guard holds an answer back or scores it."""

    def __init__(self, events: AsyncGenerator[str, None], headers: Mapping[str, str]) -> None:
        super().__init__(events, headers={**headers, **_UNBUFFERED}, media_type="text/event-stream")
        self._spoke_at = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            self._spoke_at = time.monotonic()
            await send(message)

        keeping_alive = asyncio.create_task(self._keep_alive(noting))
        try:
            await super().__call__(scope, receive, noting)
        finally:
            keeping_alive.cancel()

    async def _keep_alive(self, send: Send) -> None:
        while True:
            await asyncio.sleep(self._spoke_at + LONGEST_SILENCE - time.monotonic())
            if time.monotonic() >= self._spoke_at + LONGEST_SILENCE:
                await send({"type": "http.response.body", "body": b": keep-alive\n\n", "more_body": True})
