"""The writer that is another OpenAI-compatible server."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import httpx
from fastapi import HTTPException, Request, Response

from featuregap_rag import FeatureGapError

from ..bodies import Json, parse_json
from ..gate import KEY_HEADERS
from .events import DONE, Event, read_events

_ONE_HOP = ("connection", "keep-alive", "proxy-", "te", "trailer", "transfer-encoding", "upgrade", "content-length")
_KEPT_FROM_UPSTREAM = (*_ONE_HOP, "host", "accept-encoding", "expect", "cookie", "origin", "x-featuregap-")
_KEPT_FROM_CLIENT = (
    *_ONE_HOP,
    *("content-encoding", "date", "server", "set-cookie", "alt-svc", "strict-transport-security"),
    *("access-control-", "x-featuregap-"),
)


class Refused(Exception):
    """The upstream's error, to pass on as it is."""

    def __init__(self, response: Response) -> None:
        self.response = response


class BrokenStream(Exception):
    def __init__(self, why: str) -> None:
        super().__init__(f"the upstream's stream broke off: {why}")


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise FeatureGapError("the upstream must be an address that begins with http:// or https://")
    if "@" in parts.netloc or parts.fragment:  # addresses end up in logs and process lists
        raise FeatureGapError("the upstream's address may hold no password or fragment; set FEATUREGAP_UPSTREAM_KEY")


class Upstream:
    """`url` is as OpenAI's clients take it. One without a path gets `/v1`, and its query goes with every request."""

    def __init__(self, url: str, key: str | None, own_token: str | None) -> None:
        check_url(url)
        parts = urlsplit(url)
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self.path = parts.path.rstrip("/") or "/v1"
        self.query = parse_qsl(parts.query, keep_blank_values=True)
        self.key = (key or "").strip()
        self.own_token = own_token
        if not (self.key.isascii() and self.key.isprintable()):
            raise FeatureGapError("the upstream's key holds a character that no header can carry")
        limits = httpx.Limits(max_connections=None)  # the queue is the limit
        self.client = httpx.AsyncClient(timeout=httpx.Timeout(600, connect=10), limits=limits)

    @property
    def holds_a_key(self) -> bool:
        """A query may be one too."""
        return bool(self.key or self.query)


class Call:
    """Requests to the upstream on behalf of one of a client's, with its headers and its query.

    `root` is how the client's path begins: `v1`, or Azure's `openai` or `openai/v1`.
    """

    def __init__(self, upstream: Upstream, request: Request, root: str) -> None:
        self._upstream = upstream
        self._request = request
        self._path = upstream.path
        if root != "v1":
            self._path = f"{upstream.path.partition('/openai')[0].removesuffix('/v1')}/{root}"

    async def forward(self, path: str) -> httpx.Response:
        """Send the client's request on as it is, and return the response unread."""
        return await self._send(self._request.method, path, stream=True, content=await self._request.body())

    async def post(self, path: str, body: Json) -> tuple[Json, dict[str, str]]:
        """Return the upstream's JSON, and the headers for the client."""
        response = await self._send("POST", path, json=body)
        return self._json(response), headers_for_client(response)

    async def get(self, path: str, query: Sequence[tuple[str, str]] = ()) -> Json:
        return self._json(await self._send("GET", path, query=query))

    async def delete(self, path: str) -> None:
        await self._send("DELETE", path)

    async def open_stream(self, path: str, body: Json) -> httpx.Response:
        response = await self._send("POST", path, stream=True, json=body)
        if not response.headers.get("content-type", "").startswith("text/event-stream"):
            await response.aclose()
            raise HTTPException(502, "the upstream's reply is not a stream of events")
        return response

    async def events(self, response: httpx.Response) -> AsyncGenerator[Json | Event, None]:
        """Yield each event's JSON, each comment, and any `[DONE]`."""
        try:
            async with aclosing(response), aclosing(read_events(response.aiter_bytes())) as events:
                async for event in events:
                    if event.comment is not None or event.data == DONE:
                        yield event
                        continue
                    data = parse_json(event.data)
                    if not isinstance(data, dict):
                        raise BrokenStream("an event is not an object")
                    if event.name == "error" or data.get("type") == "error" or data.get("error"):
                        data = parse_json(self._without_key(event.data))
                        data = data if data.get("error") or data.get("type") == "error" else {"error": data}
                    yield data
        except (httpx.HTTPError, ValueError) as error:
            raise BrokenStream(type(error).__name__) from None

    def _json(self, response: httpx.Response) -> Json:
        try:
            reply = parse_json(response.text)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            raise HTTPException(502, "the upstream's reply is not a JSON object")
        if reply.get("error"):
            reply = parse_json(self._without_key(response.text))
        return reply

    async def _send(
        self, method: str, path: str, stream: bool = False, query: Sequence[tuple[str, str]] = (), **body: Any
    ) -> httpx.Response:
        # Built apart from the client, which would add the cookies that other callers were given.
        request = httpx.Request(method, self._url(path, query), headers=self._headers("content" in body), **body)
        try:
            response = await self._upstream.client.send(request, stream=stream)
            if not response.is_success:
                await response.aread()
        except httpx.HTTPError as error:  # its message may quote a header
            status = 504 if isinstance(error, httpx.TimeoutException) else 502
            raise HTTPException(status, f"the upstream did not answer: {type(error).__name__}") from None
        if response.is_error:
            headers = headers_for_client(response)
            kind = response.headers.get("content-type")
            raise Refused(Response(self._without_key(response.text), response.status_code, headers, kind))
        if not response.is_success:
            raise HTTPException(502, f"the upstream redirects (HTTP {response.status_code}); give its final address")
        return response

    def _url(self, path: str, more: Sequence[tuple[str, str]]) -> str:
        fixed = dict(self._upstream.query)
        own = [(name, value) for name, value in self._request.query_params.multi_items() if name not in fixed]
        query = urlencode([*self._upstream.query, *own, *more])
        return f"{self._upstream.origin}{self._path}/{quote(path, safe='/:')}" + (f"?{query}" if query else "")

    def _headers(self, is_verbatim: bool) -> list[tuple[bytes, bytes]]:
        key = self._upstream.key
        kept_back: tuple[str, ...] = _KEPT_FROM_UPSTREAM
        if key or self._upstream.own_token:
            kept_back += KEY_HEADERS
        if not is_verbatim:
            kept_back += ("content-type", "content-encoding")
        headers = [(name, value) for name, value in self._request.headers.items() if not _is_among(name, kept_back)]
        is_azure = self._path == "/openai" or self._path.startswith("/openai/deployments/")
        if key and is_azure and key.count(".") != 2:  # an Entra token, which has two dots, is a bearer token
            headers.append(("api-key", key))
        elif key:
            headers.append(("authorization", f"Bearer {key}"))
        return [(name.encode(), value.encode("latin-1")) for name, value in headers]

    def _without_key(self, text: str) -> str:
        """Return the text without the upstream's key, which some servers quote when they reject it."""
        return text.replace(self._upstream.key, "***") if self._upstream.key else text


def headers_for_client(response: httpx.Response) -> dict[str, str]:
    kept_back = (*_KEPT_FROM_CLIENT, "content-type")
    return {
        name: value for name, value in response.headers.items() if value.isascii() and not _is_among(name, kept_back)
    }


def _is_among(name: str, names: Sequence[str]) -> bool:
    """Tell whether the name is listed. One that ends in a hyphen stands for all that begin so."""
    return name in names or any(name.startswith(prefix) for prefix in names if prefix.endswith("-"))
