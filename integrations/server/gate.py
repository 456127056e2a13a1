"""What every request passes first: the token, the limits on size, time and load, and a watch for its client leaving."""

import asyncio
import hmac
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .responses import error_response


def busy() -> HTTPException:
    return HTTPException(429, "the queue is full; try again shortly", {"Retry-After": "1"})


class Queue:
    """Counts the rows that wait or run. Only the event loop touches it, so it needs no lock."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.rows = capacity, 0

    @contextmanager
    def holding(self, rows: int, held: int = 0) -> Iterator[None]:
        """Places for a request's rows, of which it has `held`. Alone, a request of any size is let in."""
        more = rows - held
        if more and self.rows > held and self.rows + more > self.capacity:
            raise busy()
        self.rows += more
        try:
            yield
        finally:
            self.rows -= more


class Gate:
    """A POST holds one place in the queue from when its body has arrived until its reply is sent or abandoned."""

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        max_body_bytes: int,
        upload_timeout: float,
        queue: Queue,
        on_reply: Callable[[int], None],
    ) -> None:
        self._app, self._queue, self._on_reply = app, queue, on_reply
        self._max_body_bytes, self._upload_timeout = max_body_bytes, upload_timeout
        self._authorization = f"Bearer {token}".encode() if token else None
        self._arriving_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["method"] == "POST":
                self._on_reply(message["status"])
            await send(message)

        try:
            self._check_headers(scope)
            if (body := await self._body(receive)) is not None:
                with self._queue.holding(int(scope["method"] == "POST")):
                    await self._run_while_wanted(scope, body, receive, counted)
        except HTTPException as refusal:
            await error_response(scope["path"], refusal)(scope, receive, counted)
        return None

    def _check_headers(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        given = headers.get("authorization", "").encode("latin-1")
        if self._authorization and scope["path"] != "/health" and not hmac.compare_digest(given, self._authorization):
            raise HTTPException(401, "the token is missing or wrong", {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._max_body_bytes:
            raise self._too_large()

    async def _body(self, receive: Receive) -> bytes | None:
        """None if the client left. Uploads hold no place, so their memory has a bound of its own."""
        body = bytearray()
        try:
            async with asyncio.timeout(self._upload_timeout):
                while (message := await receive())["type"] == "http.request":
                    body += (piece := message.get("body", b""))
                    self._arriving_bytes += len(piece)
                    if len(body) > self._max_body_bytes:  # a chunked body states no length
                        raise self._too_large()
                    if not message.get("more_body"):
                        return bytes(body)
                    if self._arriving_bytes > self._max_body_bytes * max(self._queue.capacity, 64):
                        raise busy()
            return None
        except TimeoutError:
            detail = f"the body did not arrive within {self._upload_timeout:g} s"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        finally:
            self._arriving_bytes -= len(body)

    async def _run_while_wanted(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Cancels the route when its client leaves, which stops the model and the upstream."""
        inbox: asyncio.Queue[Message] = asyncio.Queue()
        inbox.put_nowait({"type": "http.request", "body": body})

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            wanted.reschedule(0)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.body" and not message.get("more_body"):
                watcher.cancel()  # the end of a reply looks like a disconnection too
            await send(message)

        try:
            async with asyncio.timeout(None) as wanted:
                watcher = asyncio.create_task(watch())
                try:
                    await self._app(scope, inbox.get, sending)
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not wanted.expired():
                raise

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"the body is past the limit of {self._max_body_bytes:,} bytes")
