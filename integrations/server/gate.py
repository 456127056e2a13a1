"""What every request passes first: the token, the limits on size, time and load, and a watch for its client leaving."""

import asyncio
import hashlib
import hmac
import ipaddress
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from featuregap_rag.backends.protocol import current_caller

from .responses import error_response, is_openai_path

KEY_HEADERS = ("authorization", "api-key", "x-api-key")

_MOST_BYTES = 2**22
_MOST_BYTES_TO_FORWARD = 2**26  # such a body may hold images and files
_MOST_BYTES_ARRIVING = 2**28


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def busy() -> HTTPException:
    return HTTPException(429, "the queue is full; try again shortly", {"Retry-After": "1"})


class Queue:
    """Counts the rows that wait or run. Only the event loop touches it, so it needs no lock."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.rows = 0

    @contextmanager
    def holding(self, rows: int, held: int = 0) -> Iterator[None]:
        """Hold places for a request's rows, of which it has `held`. Alone, a request of any size is let in."""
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
        holds_a_key: bool,
        max_body_bytes: int | None,
        upload_timeout: float,
        queue: Queue,
        on_reply: Callable[[int], None],
    ) -> None:
        self._app = app
        self._queue = queue
        self._on_reply = on_reply
        self._max_body_bytes = max_body_bytes
        self._upload_timeout = upload_timeout
        self._token = token
        self._holds_a_key = holds_a_key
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
            body = await self._body(receive, self._limit(scope))
            if body is not None:
                with self._queue.holding(int(scope["method"] == "POST")), _as_its_caller(scope):
                    await self._run_while_wanted(scope, body, receive, counted)
        except HTTPException as refusal:
            await error_response(scope["path"], refusal)(scope, receive, counted)
        return None

    def _check_headers(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if scope["path"] != "/health":
            self._check_token(headers)
            self._check_origin(headers)
        if int(headers.get("content-length", 0)) > self._limit(scope):
            raise _too_large(self._limit(scope))

    def _check_token(self, headers: Headers) -> None:
        """Raise unless the request has the server's token. Azure's clients send theirs as `api-key`."""
        if not self._token:
            return
        given = [headers.get(name, "").removeprefix("Bearer ").encode("latin-1") for name in KEY_HEADERS]
        if not any(hmac.compare_digest(key, self._token.encode()) for key in given):
            raise HTTPException(401, "the token is missing or wrong", {"WWW-Authenticate": "Bearer"})

    def _check_origin(self, headers: Headers) -> None:
        """Refuse a web page that would spend the server's key, even one that points its own name at this machine."""
        if not self._holds_a_key:
            return
        host = headers.get("host", "")
        is_foreign = headers.get("origin", f"//{host}").partition("//")[2] != host
        if is_foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise HTTPException(403, "this server holds a key, so it serves no web page of another origin")
        if not (self._token or is_loopback(_name_in(host))):
            raise HTTPException(
                403, "this server holds a key; to reach it by any name but localhost, set FEATUREGAP_TOKEN"
            )

    def _limit(self, scope: Scope) -> int:
        return self._max_body_bytes or (_MOST_BYTES_TO_FORWARD if is_openai_path(scope["path"]) else _MOST_BYTES)

    async def _body(self, receive: Receive, limit: int) -> bytes | None:
        """Return the body, or None if the client left. Uploads hold no place, so they have a bound of their own."""
        body = bytearray()
        try:
            async with asyncio.timeout(self._upload_timeout):
                while (message := await receive())["type"] == "http.request":
                    piece = message.get("body", b"")
                    body += piece
                    self._arriving_bytes += len(piece)
                    if len(body) > limit:  # a chunked body states no length
                        raise _too_large(limit)
                    if not message.get("more_body"):
                        return bytes(body)
                    if self._arriving_bytes > max(_MOST_BYTES_ARRIVING, 4 * limit):
                        raise busy()
            return None
        except TimeoutError:
            detail = f"the body did not arrive within {self._upload_timeout:g} s"
            raise HTTPException(408, detail, {"Connection": "close"}) from None
        finally:
            self._arriving_bytes -= len(body)

    async def _run_while_wanted(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Run the route, and cancel it when its client leaves, which stops the model and the upstream."""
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


@contextmanager
def _as_its_caller(scope: Scope) -> Iterator[None]:
    """Name whoever holds the request's key. Scores, responses and the model's cache are kept apart by that name."""
    headers = Headers(scope=scope)
    keys = [headers.get(name, "").removeprefix("Bearer ") for name in KEY_HEADERS]
    key = next(filter(None, keys), "")
    before = current_caller.set(hashlib.sha256(key.encode()).hexdigest())
    try:
        yield
    finally:
        current_caller.reset(before)


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the body is past the limit of {limit:,} bytes")


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
