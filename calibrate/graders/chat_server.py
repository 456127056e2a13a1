"""A chat model behind an OpenAI-compatible URL. The official client does the retrying and the waiting."""

import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from featuregap_rag.errors import FeatureGapError, describe

if TYPE_CHECKING:
    import openai

KEY_VARIABLE = "FEATUREGAP_JUDGE_KEY"

_RETRIES = 6  # about 20 s in all, unless the server asks for longer
_TIMEOUT_SECONDS = 120


class ChatServer:
    def __init__(self, url: str, model: str) -> None:
        self._url, self._model = url, model
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        self._sampling: dict[str, Any] = {"temperature": 0}
        if not url.casefold().startswith(("http://", "https://")):
            raise FeatureGapError(f"the judge's URL must start with http:// or https://, not {url[:80]!r}")

    def ask(self, messages: list[dict[str, str]]) -> str:
        import openai

        try:
            body = self._post(messages)
        except openai.APIStatusError as error:
            said = _message_in(error.response.text)
            if self._sampling and error.status_code in (400, 422) and "temperature" in error.response.text.casefold():
                self._sampling = {}  # reasoning models take none
                return self.ask(messages)
            hint = f" (its key is read from {KEY_VARIABLE})" if error.status_code in (401, 403) else ""
            raise self._failure(f"answered {error.status_code}{hint}: {said}") from None
        except Exception as error:  # the client's own, or its transport's about the URL
            raise self._failure(f"failed: {describe(error.__cause__ or error)}") from None
        try:
            return _text_in(json.loads(body)["choices"][0]["message"])
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure(f"sent no chat completion: {_message_in(body)}") from None

    def _post(self, messages: Any) -> str:
        from openai import omit

        # The client would otherwise send the environment's OpenAI account to whichever server this is.
        headers: dict[str, Any] = {"OpenAI-Organization": omit, "OpenAI-Project": omit}
        headers["Authorization"] = f"Bearer {self._key}" if self._key else omit
        create = self._client.chat.completions.with_raw_response.create
        return create(model=self._model, messages=messages, extra_headers=headers, **self._sampling).text

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        address, _, query = self._url.partition("?")
        return openai.OpenAI(
            base_url=address.rstrip("/").removesuffix("/chat/completions"),
            default_query=dict(parse_qsl(query)),
            api_key=self._key or "none",
            max_retries=_RETRIES,
            timeout=openai.Timeout(_TIMEOUT_SECONDS, connect=10),
        )

    def _failure(self, what: str) -> FeatureGapError:
        if len(self._key) >= 8:  # some servers quote it; a shorter one would match ordinary words
            what = what.replace(self._key, "[the key]")
        what = " ".join(what.split())[:600].rstrip(".")
        return FeatureGapError(f"the judge at {self._url} {what}. Its verdicts so far are cached for the next run")


def _text_in(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, str):
        return content
    parts = ({"text": part} if isinstance(part, str) else part for part in content)
    return "".join(part["text"] for part in parts if part.get("type", "text") in ("text", "output_text"))


def _message_in(body: str) -> str:
    """The server's own words, without the JSON around them."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return body or "nothing"
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("detail")
    return found if isinstance(found, str) else body
