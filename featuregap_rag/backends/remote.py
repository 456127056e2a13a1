"""The backend that calls `featuregap serve`. It must not import torch."""

import json
import logging
import os
import random
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, closing
from typing import Any

import httpx
from tenacity import AsyncRetrying, RetryCallState, Retrying, retry_if_exception_type, stop_before_delay

from ..errors import FeatureGapError, describe
from ..sampling import DEFAULT_MAX_NEW_TOKENS
from ..text.prompts.prompt import DEFAULT_TEMPLATE
from .protocol import (
    MAX_ROWS_PER_CALL,
    NO_PROBE,
    Backend,
    ChatMessage,
    ChatRequest,
    ReadAhead,
    Reply,
    Request,
    ScorerInfo,
    unscored,
)
from .remote_ahead import RemoteReadAhead

TOKEN_VARIABLE = "FEATUREGAP_TOKEN"

_FAULTS = (httpx.HTTPError, FeatureGapError, ValueError, TypeError)
_QUICK_SECONDS = 5.0  # to connect, and for the calls that run no model

_logger = logging.getLogger("featuregap_rag")


class _TooLarge(FeatureGapError):
    pass


class _Busy(FeatureGapError):
    retry_after = 1.0


class RemoteBackend(Backend):
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        if not url.startswith(("http://", "https://")):
            raise FeatureGapError("the server's address must begin with http:// or https://")
        token = token or os.environ.get(TOKEN_VARIABLE)
        if token and not (token.isascii() and token.isprintable()):  # an error about the header would quote it
            raise FeatureGapError("the token holds a character that no header can carry, such as a line's end")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._tls = httpx.create_ssl_context()
        self._timeout = timeout
        self._client = httpx.Client(base_url=url, headers=headers, timeout=_QUICK_SECONDS, verify=self._tls)
        self._info: ScorerInfo | None = None
        self._is_current = False
        self._was_guessed = False
        self._address = str(self._client.base_url.copy_with(userinfo=b"", query=None))  # scores and logs show it
        self._stand_in = ScorerInfo(
            model=self._address,
            window=4096,
            max_new_tokens=DEFAULT_MAX_NEW_TOKENS,
            supports_tools=True,  # binding tools at start-up must not fail for want of a server
            template=DEFAULT_TEMPLATE,
            probes={"self": NO_PROBE, "other": NO_PROBE},
        )

    @property
    def info(self) -> ScorerInfo:
        """The server's. An app may start before it does, and it may come back with another probe."""
        if not self._is_current:
            try:
                self._info = ScorerInfo.model_validate(_checked(self._client.get("v1/info")).json())
                self._is_current = True
            except _FAULTS as error:
                if not (self._info or self._was_guessed):
                    self._was_guessed = True
                    _logger.warning("until the server answers, its window is guessed: %s", describe(error))
        return self._info or self._stand_in

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        if not requests:
            return []
        if len(requests) <= MAX_ROWS_PER_CALL:
            try:
                return self._replies(requests, self._post("v1/batch", [*map(self._wire, requests)]))
            except _FAULTS as error:
                if len(requests) == 1 or not isinstance(error, _TooLarge):
                    return [self._failed(request, error) for request in requests]
        half = len(requests) // 2
        return self.run(requests[:half]) + self.run(requests[half:])

    async def arun(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        if not requests:
            return []
        if len(requests) <= MAX_ROWS_PER_CALL:
            try:
                async with self._async_client() as client:
                    response = await self._apost(client, "v1/batch", [*map(self._wire, requests)])
                    return self._replies(requests, response)
            except _FAULTS as error:
                if len(requests) == 1 or not isinstance(error, _TooLarge):
                    return [self._failed(request, error) for request in requests]
        half = len(requests) // 2
        return await self.arun(requests[:half]) + await self.arun(requests[half:])

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        try:
            with closing(self._post("v1/stream", self._wire(request), stream=True)) as response:
                for line in response.iter_lines():
                    event = self._event(json.loads(line))
                    yield event
                    if isinstance(event, Reply):
                        return
            raise FeatureGapError("the stream ended before its score")
        except _FAULTS as error:
            yield self._failed(request, error)

    async def astream(self, request: Request | ChatRequest) -> AsyncGenerator[str | Reply, None]:
        try:
            async with (
                self._async_client() as client,
                aclosing(await self._apost(client, "v1/stream", self._wire(request), stream=True)) as response,
            ):
                async for line in response.aiter_lines():
                    event = self._event(json.loads(line))
                    yield event
                    if isinstance(event, Reply):
                        return
            raise FeatureGapError("the stream ended before its score")
        except _FAULTS as error:
            yield self._failed(request, error)

    def read_ahead(self, request: Request) -> ReadAhead:
        return RemoteReadAhead(self._client, self._wire(request))

    def _wire(self, request: Request | ChatRequest) -> dict[str, Any]:
        if self._was_guessed and isinstance(request, ChatRequest):
            request = self._in_the_servers_prompt(request)
        return request.model_dump(mode="json", exclude_defaults=True)

    def _in_the_servers_prompt(self, request: ChatRequest) -> ChatRequest:
        """An app that started before the server copied the guessed prompt. It meant the probe's."""
        guessed = self._stand_in.template.match([message.model_dump() for message in request.messages])
        if guessed is None or self.info.template == self._stand_in.template:
            return request
        messages = self.info.template.fill(guessed.question, guessed.context).messages
        return request.model_copy(update={"messages": [ChatMessage(**message) for message in messages]})

    def _post(self, path: str, body: Any, stream: bool = False) -> httpx.Response:
        def attempt() -> httpx.Response:
            return _checked(self._client.send(self._request(path, body, started), stream=stream))

        started = time.monotonic()
        return Retrying(**self._while_busy())(attempt)

    async def _apost(self, client: httpx.AsyncClient, path: str, body: Any, stream: bool = False) -> httpx.Response:
        async def attempt() -> httpx.Response:
            response = await client.send(self._request(path, body, started), stream=stream)
            if not response.is_success:
                await response.aread()
            return _checked(response)

        started = time.monotonic()
        return await AsyncRetrying(**self._while_busy())(attempt)

    def _async_client(self) -> httpx.AsyncClient:
        """One a call, since its connections belong to an event loop and a scorer does not."""
        return httpx.AsyncClient(verify=self._tls)

    def _request(self, path: str, body: Any, started: float) -> httpx.Request:
        left = max(self._timeout - (time.monotonic() - started), 0.001)
        timeout = httpx.Timeout(left, connect=min(left, _QUICK_SECONDS))
        return self._client.build_request("POST", path, json=body, timeout=timeout)

    def _while_busy(self) -> dict[str, Any]:
        stop = stop_before_delay(self._timeout)
        return {"retry": retry_if_exception_type(_Busy), "wait": _as_asked, "stop": stop, "reraise": True}

    def _replies(self, requests: Sequence[Request | ChatRequest], response: httpx.Response) -> list[Reply]:
        return [self._reply(reply) for _, reply in zip(requests, response.json(), strict=True)]

    def _event(self, event: Any) -> str | Reply:
        return event if isinstance(event, str) else self._reply(event)

    def _reply(self, fields: Any) -> Reply:
        reply = Reply.model_validate(fields)
        if self._info and all(reply.score.probe_id != probe.probe_id for probe in self._info.probes.values()):
            self._is_current = False
        return reply

    def _failed(self, request: Request | ChatRequest, error: Exception) -> Reply:
        detail = f"the server at {self._address} gave no score: {describe(error)}"
        status = "too_long" if isinstance(error, _TooLarge) else "error"
        return unscored(self._info or self._stand_in, request, status, detail)  # type: ignore[arg-type]


def _as_asked(state: RetryCallState) -> float:
    """`Retry-After`, spread a little so that clients that were refused together do not return together."""
    return state.outcome.exception().retry_after * random.uniform(1, 1.3)  # type: ignore[union-attr]


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    response.read()
    error = {413: _TooLarge, 429: _Busy}.get(response.status_code, FeatureGapError)(
        f"HTTP {response.status_code} {response.text[:200]}"
    )
    seconds = response.headers.get("retry-after", "")
    if isinstance(error, _Busy) and seconds.isdecimal():
        error.retry_after = max(float(seconds), 0.1)
    raise error
