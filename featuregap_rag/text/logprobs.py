"""A writer's token log-probabilities, in OpenAI's shape."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from ..errors import FeatureGapError

#: OpenAI's `logprobs.content`, or the `logprobs` around it, as JSON or as the client's objects.
Logprobs = Any

_LEAST = -80.0  # servers write -9999, null or -inf for a token outside their list


class TokenLogprob(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)

    token: str
    logprob: float = Field(le=1e-3)
    bytes: list[int] | None = None  # a token may hold only a part of a character

    @field_validator("logprob", mode="before")
    @classmethod
    def _bounded(cls, logprob: Any) -> Any:
        if logprob is None:
            return _LEAST
        if isinstance(logprob, int | float):
            return max(logprob, _LEAST)
        return logprob


_LIST = TypeAdapter(list[TokenLogprob])


def logprobs_of(logprobs: Logprobs | None) -> list[TokenLogprob] | None:
    """Return the tokens with their log-probabilities, or None if there are none."""
    if isinstance(logprobs, Mapping):
        content = logprobs.get("content")
        fields = logprobs
    else:
        content = getattr(logprobs, "content", logprobs)
        fields = getattr(logprobs, "__dict__", {})
    if "token_logprobs" in fields:  # the older completions
        pairs = zip(fields.get("tokens") or (), fields["token_logprobs"] or (), strict=False)
        content = [{"token": token, "logprob": logprob} for token, logprob in pairs]
    try:
        return _LIST.validate_python(content or []) or None
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{key!r}]" for key in fault["loc"])
        raise FeatureGapError(
            f"logprobs must be OpenAI's `logprobs.content`; logprobs{place}: {fault['msg']}"
        ) from None
