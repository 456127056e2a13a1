"""The writer that is another OpenAI-compatible server."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from fastapi import HTTPException, Response
from pydantic import BaseModel

from featuregap_rag import FeatureGapError

from ..bodies import parse_json
from .request import Json

_PASSED_UP = ("authorization", "api-key", "x-api-key", "openai-", "user-agent", "traceparent", "tracestate")
_PASSED_DOWN = ("retry-after", "x-should-retry", "x-ratelimit-", "x-request-id", "openai-", "www-authenticate")


class Refused(Exception):
    """The upstream's error, to pass on as it is."""

    def __init__(self, response: Response) -> None:
        self.response = response


class _Part(BaseModel):
    content: str | list[Any] | None = None


class _Choice(BaseModel, strict=True):
    index: int = 0
    finish_reason: str | None = None
    logprobs: Json | None = None
    delta: _Part | None = None


class _WholeChoice(_Choice):
    message: _Part


class _Chunk(BaseModel):
    choices: list[_Choice] | None = None


class _Completion(BaseModel):
    choices: list[_WholeChoice]


def base_url(url: str) -> str:
    """As OpenAI's clients take it. An address without a path gets `/v1`."""
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise FeatureGapError("the upstream must be an address that begins with http:// or https://")
    if "@" in parts.netloc or parts.query or parts.fragment:  # addresses end up in logs and process lists
        raise FeatureGapError("the upstream's address may hold no password or query; set FEATUREGAP_UPSTREAM_KEY")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"


class Upstream:
    def __init__(self, url: str, key: str | None, own_token: str | None) -> None:
        self._url, self._key, self._own_token = base_url(url), (key or "").strip(), own_token
        if not (self._key.isascii() and self._key.isprintable()):
            raise FeatureGapError("the upstream's key holds a character that no header can carry")
        limits = httpx2.Limits(max_connections=None)  # the queue is the limit
        self._client = httpx2.AsyncClient(timeout=httpx2.Timeout(600, connect=10), limits=limits)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def forward(self, path: str, headers: Mapping[str, str], body: Json | None = None) -> Response:
        return self._as_it_is(await self._send(path, headers, body))

    async def complete(self, body: Json, headers: Mapping[str, str]) -> tuple[Json, dict[str, str]]:
        response = await self._send("chat/completions", headers, body)
        try:
            completion = parse_json(response.text)
            if isinstance(completion, dict) and completion.get("error"):  # some gateways send it with 200
                raise Refused(Response(self._without_key(response.text), 502, media_type="application/json"))
            _Completion.model_validate(completion)
        except ValueError:
            raise HTTPException(502, "the upstream's reply is not a chat completion") from None
        return completion, _passed_down(response)

    @asynccontextmanager
    async def stream(
        self, body: Json, headers: Mapping[str, str]
    ) -> AsyncIterator[tuple[AsyncIterator[Json], dict[str, str]]]:
        """Its chunks. A stream that breaks off ends with one that has an `error`."""
        async with aclosing(await self._send("chat/completions", headers, body, stream=True)) as response:
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                raise HTTPException(502, "the upstream's reply is not a stream of events")
            async with aclosing(self._chunks(response)) as chunks:
                yield chunks, _passed_down(response)

    async def _chunks(self, response: httpx2.Response) -> AsyncGenerator[Json, None]:
        finished: dict[int, bool] = {}
        why = "it ended early"
        try:
            async for event in httpx2.EventSource(response):
                if event.data.strip() == "[DONE]":
                    return
                if not event.data.strip():
                    continue
                checked = _Chunk.model_validate(chunk := parse_json(event.data))
                if chunk.get("error") or event.event == "error":
                    yield {"error": parse_json(self._without_key(event.data)).get("error") or chunk}
                    return
                for choice in checked.choices or ():
                    finished[choice.index] = finished.get(choice.index) or bool(choice.finish_reason)
                yield chunk
        except (httpx2.HTTPError, ValueError) as error:
            why = type(error).__name__
        if not (finished and all(finished.values())):
            yield {"error": {"message": f"the upstream's stream broke off: {why}", "type": "server_error"}}

    async def _send(
        self, path: str, headers: Mapping[str, str], body: Json | None, stream: bool = False
    ) -> httpx2.Response:
        # Built apart from the client, which would add the cookies that other callers were given.
        method, passed = "GET" if body is None else "POST", self._passed_up(headers)
        request = httpx2.Request(method, f"{self._url}/{path}", headers=passed, json=body)
        try:
            response = await self._client.send(request, stream=stream)
            if not response.is_success:
                await response.aread()
        except httpx2.HTTPError as error:  # its message may quote a header
            status = 504 if isinstance(error, httpx2.TimeoutException) else 502
            raise HTTPException(status, f"the upstream did not answer: {type(error).__name__}") from None
        if response.is_error:
            raise Refused(self._as_it_is(response))
        if not response.is_success:
            raise HTTPException(502, f"the upstream redirects (HTTP {response.status_code}); give its final address")
        return response

    def _passed_up(self, headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
        passed = {name: value for name, value in headers.items() if name.startswith(_PASSED_UP)}
        if self._own_token:
            passed = {name: value for name, value in passed.items() if self._own_token not in value}
        if self._key:
            passed["authorization"] = f"Bearer {self._key}"
        return [(name.encode(), value.encode("latin-1")) for name, value in passed.items()]

    def _as_it_is(self, response: httpx2.Response) -> Response:
        content = self._without_key(response.text) if response.is_error else response.content
        return Response(content, response.status_code, _passed_down(response), response.headers.get("content-type"))

    def _without_key(self, text: str) -> str:
        """Some servers quote a key that they reject."""
        return text.replace(self._key, "***") if self._key else text


def _passed_down(response: httpx2.Response) -> dict[str, str]:
    return {
        name: value for name, value in response.headers.items() if name.startswith(_PASSED_DOWN) and value.isascii()
    }
