"""Turns a request away before its body is parsed: no token, too large, or no room."""

import hmac
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


def busy() -> HTTPException:
    return HTTPException(429, "the queue is full; try again shortly", {"Retry-After": "1"})


class Queue:
    """Counts the rows that wait or run. Only the event loop touches it, so it needs no lock."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.rows = capacity, 0

    def has_room(self, rows: int) -> bool:
        return self.rows == 0 or self.rows + rows <= self.capacity


class Gate:
    """A POST holds one place in the queue from before its body is read until its reply is sent or abandoned."""

    def __init__(
        self, app: ASGIApp, token: str | None, max_body_bytes: int, queue: Queue, on_reply: Callable[[int], None]
    ) -> None:
        self._app, self._max_body_bytes, self._queue, self._on_reply = app, max_body_bytes, queue, on_reply
        self._authorization = f"Bearer {token}".encode() if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_body_bytes:  # a chunked body states no length
                raise self._too_large()
            return message

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["method"] == "POST":
                self._on_reply(message["status"])
            await send(message)

        if refusal := self._refusal(scope):
            return await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(
                scope, receive, counted
            )
        places = int(scope["method"] == "POST")
        self._queue.rows += places
        try:
            return await self._app(scope, limited, counted)
        finally:
            self._queue.rows -= places

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        given = headers.get("authorization", "").encode("latin-1")
        if self._authorization and scope["path"] != "/health" and not hmac.compare_digest(given, self._authorization):
            return HTTPException(401, "the token is missing or wrong", {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._max_body_bytes:
            return self._too_large()
        return busy() if scope["method"] == "POST" and not self._queue.has_room(1) else None

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"the body is past the limit of {self._max_body_bytes:,} bytes")
