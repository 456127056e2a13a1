"""A client for a chat model behind any OpenAI-compatible URL. It sends one key, and only to that URL."""

import json
import os
import time
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from tenacity import AsyncRetrying, RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from ..errors import FeatureGapError, describe

KEY_VARIABLE = "FEATUREGAP_JUDGE_KEY"

Json = dict[str, Any]
Messages = list[dict[str, str]]

_PASSING_STATUSES = (408, 409, 429)  # and every 5xx
_CONNECT_SECONDS = 10
# Six retries then take about 20 s.
_FIRST_PAUSE = 0.5
_LONGEST_OWN_PAUSE = 6


class _PassingFault(FeatureGapError):
    """The same request may succeed later. `pause` is how many seconds the server asks for, if it does."""

    pause: float | None = None


class _TemperatureRefused(FeatureGapError):
    pass


class ChatServer:
    """Asks `model` at `url`, at temperature 0 where the model takes one. Every fault is a `FeatureGapError`.

    A passing fault is tried again `retries` times. `timeout` is the longest silence, and the longest pause that the
    server may ask for, in seconds. One client serves any number of threads and event loops.
    """

    def __init__(self, url: str, model: str, *, retries: int = 6, timeout: float = 120) -> None:
        self.model = model
        self._url = _completions_url(url)
        #: The URL without the password or query that it may hold, for messages.
        self.address = str(self._url.copy_with(userinfo=b"", query=None)).removesuffix("/chat/completions")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise FeatureGapError(f"{KEY_VARIABLE} holds a character that no header can carry")
        self._retries = retries
        self._timeout = timeout
        self._takes_temperature = True
        self._tls = httpx.create_ssl_context()
        self._client = httpx.Client(verify=self._tls)  # it follows no redirect, so the key goes nowhere else

    def ask(self, messages: Messages, **options: Any) -> str:
        """Return the reply's text. `options` join the request, as in `max_tokens=16`."""
        return text_of(self.complete(messages, **options))

    async def aask(self, messages: Messages, **options: Any) -> str:
        """As `ask`."""
        return text_of(await self.acomplete(messages, **options))

    def complete(self, messages: Messages, **options: Any) -> Json:
        """Return the reply's first choice, with its `message`, `finish_reason` and any `logprobs`."""
        retrying = Retrying(**self._retry_rules())
        try:
            return retrying(self._post, messages, options)
        except _TemperatureRefused:
            return retrying(self._post, messages, options)

    async def acomplete(self, messages: Messages, **options: Any) -> Json:
        """As `complete`."""
        retrying = AsyncRetrying(**self._retry_rules())
        try:
            return await retrying(self._apost, messages, options)
        except _TemperatureRefused:
            return await retrying(self._apost, messages, options)

    def _post(self, messages: Messages, options: Json) -> Json:
        try:
            response = self._client.send(self._request(messages, options))
        except httpx.HTTPError as error:
            raise _PassingFault(self._message(f"failed: {describe(error)}")) from None
        return self._choice_in(response)

    async def _apost(self, messages: Messages, options: Json) -> Json:
        try:
            async with httpx.AsyncClient(verify=self._tls) as client:  # its connections belong to one event loop
                response = await client.send(self._request(messages, options))
        except httpx.HTTPError as error:
            raise _PassingFault(self._message(f"failed: {describe(error)}")) from None
        return self._choice_in(response)

    def _request(self, messages: Messages, options: Json) -> httpx.Request:
        body: Json = {"model": self.model, "messages": messages, **options}
        if self._takes_temperature:
            body.setdefault("temperature", 0)
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        timeout = httpx.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_SECONDS))
        return self._client.build_request("POST", self._url, content=json.dumps(body), headers=headers, timeout=timeout)

    def _choice_in(self, response: httpx.Response) -> Json:
        if not response.is_success:
            raise self._refusal(response)
        try:
            choice = response.json()["choices"][0]
            text_of(choice)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise FeatureGapError(self._message(f"sent no chat completion: {_words_in(response)}")) from None
        return choice

    def _refusal(self, response: httpx.Response) -> FeatureGapError:
        status = response.status_code
        hint = f" (its key is read from {KEY_VARIABLE})" if status in (401, 403) else ""
        message = self._message(f"answered {status}{hint}: {_words_in(response)}")
        if status in (400, 422) and "temperature" in response.text.casefold():  # reasoning models take none
            self._takes_temperature = False
            return _TemperatureRefused(message)
        if status in _PASSING_STATUSES or response.is_server_error:
            fault = _PassingFault(message)
            fault.pause = _asked_pause(response)
            if (fault.pause or 0) <= self._timeout:
                return fault
        return FeatureGapError(message)

    def _retry_rules(self) -> Json:
        stop = stop_after_attempt(1 + self._retries)
        return {"retry": retry_if_exception_type(_PassingFault), "wait": _pause, "stop": stop, "reraise": True}

    def _message(self, what: str) -> str:
        for secret in (self._key, self._url.password, *self._url.params.values()):
            if len(secret) >= 8:  # some servers quote the key; a shorter one would match ordinary words
                what = what.replace(secret, "[the key]")
        return f"the judge at {self.address} {' '.join(what.split())[:600].rstrip('.')}"


def text_of(choice: Json) -> str:
    """Return a choice's text, without the parts that hold its reasoning."""
    content = choice["message"].get("content") or choice["message"].get("refusal") or ""
    if isinstance(content, str):
        return content
    texts = []
    for part in content:
        if isinstance(part, str):
            texts.append(part)
        elif part.get("type", "text") in ("text", "output_text"):
            texts.append(part["text"])
    return "".join(texts)


def _completions_url(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise FeatureGapError(f"the judge's URL cannot be read: {error}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise FeatureGapError("the judge's URL must start with http:// or https:// and a host")
    return address.copy_with(path=address.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")


def _asked_pause(response: httpx.Response) -> float | None:
    """Return `Retry-After`, which is a number or a date, in seconds."""
    asked = response.headers.get("retry-after", "")
    if asked.replace(".", "", 1).isdecimal():
        return float(asked)
    try:
        return max(parsedate_to_datetime(asked).timestamp() - time.time(), 0)
    except ValueError:
        return None


def _pause(state: RetryCallState) -> float:
    asked = state.outcome.exception().pause  # type: ignore[union-attr]
    return asked or min(_FIRST_PAUSE * 2 ** (state.attempt_number - 1), _LONGEST_OWN_PAUSE)


def _words_in(response: httpx.Response) -> str:
    """Return the server's own words, without the JSON around them."""
    try:
        found = response.json()
    except (ValueError, RecursionError):
        return response.text or "nothing"
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("detail")
    return found if isinstance(found, str) else response.text
