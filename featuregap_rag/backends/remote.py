"""The backend that calls `featuregap serve`. It must not import torch."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from ..errors import FeatureGapError, describe
from ..sampling import DEFAULT_MAX_NEW_TOKENS
from ..text.prompt import DEFAULT_TEMPLATE
from .protocol import MAX_ROWS_PER_CALL, NO_PROBE, Backend, ChatRequest, Reply, Request, ScorerInfo, unscored

TOKEN_VARIABLE = "FEATUREGAP_TOKEN"

_FAULTS = (httpx.HTTPError, FeatureGapError, ValueError, TypeError)


class _TooLarge(FeatureGapError):
    pass


class RemoteBackend(Backend):
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        if not url.startswith(("http://", "https://")):
            raise FeatureGapError(f"the server's address must begin with http:// or https://, not {url!r}")
        token = token or os.environ.get(TOKEN_VARIABLE)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(timeout, connect=5.0))
        self._info: ScorerInfo | None = None
        self._stand_in = ScorerInfo(
            model=url,
            window=4096,
            max_new_tokens=DEFAULT_MAX_NEW_TOKENS,
            supports_tools=False,
            template=DEFAULT_TEMPLATE,
            probes={"self": NO_PROBE, "other": NO_PROBE},
        )

    @property
    def info(self) -> ScorerInfo:
        """The server's, once it has been reached; an app may well start before it does."""
        if self._info is None:
            try:
                self._info = ScorerInfo.model_validate(_checked(self._client.get("v1/info")).json())
            except _FAULTS:
                return self._stand_in
        return self._info

    def run(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        if len(requests) <= MAX_ROWS_PER_CALL:
            try:
                return self._post(requests) if requests else []
            except _FAULTS as error:
                if len(requests) == 1 or not isinstance(error, _TooLarge):
                    return [self._failed(request, error) for request in requests]
        half = len(requests) // 2
        return self.run(requests[:half]) + self.run(requests[half:])

    def stream(self, request: Request | ChatRequest) -> Iterator[str | Reply]:
        try:
            with self._client.stream(
                "POST", "v1/stream", json=request.model_dump(mode="json", exclude_defaults=True)
            ) as response:
                for line in _checked(response).iter_lines():
                    event = json.loads(line)
                    if not isinstance(event, str):
                        yield Reply.model_validate(event)
                        return
                    yield event
            raise FeatureGapError("the stream ended before its score")
        except _FAULTS as error:
            yield self._failed(request, error)

    def _post(self, requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        body: list[Any] = [request.model_dump(mode="json", exclude_defaults=True) for request in requests]
        replies = _checked(self._client.post("v1/batch", json=body)).json()
        return [Reply.model_validate(reply) for _, reply in zip(requests, replies, strict=True)]

    def _failed(self, request: Request | ChatRequest, error: Exception) -> Reply:
        detail = f"the server at {self._client.base_url} gave no score: {describe(error)}"
        status = "too_long" if isinstance(error, _TooLarge) else "error"
        return unscored(self._info or self._stand_in, request, status, detail)  # type: ignore[arg-type]


def _checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        response.read()
        kind = _TooLarge if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE else FeatureGapError
        raise kind(f"HTTP {response.status_code} {response.text[:200]}")
    return response
