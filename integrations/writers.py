"""Where the providers' classes say that an answer was cut off, and where they keep its log-probabilities."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from featuregap_rag import FeatureGapError
from featuregap_rag.text.logprobs import TokenLogprob, logprobs_of

_REASONS = "finish_reason finishReason stop_reason stopReason done_reason status normalized_finish_reason"
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete"}
_INNER = ("choices", "candidates", "delta", "messageStop", "response")


def is_cut_off(reply: Any) -> bool:
    """`reply` is a LangChain message's `response_metadata`, or a provider's own response or chunk."""
    reasons = (_get(part, name) for part in _parts(reply) for name in _REASONS.split())
    return any(str(getattr(reason, "name", reason)).casefold() in _CUT_OFF for reason in reasons if reason)


def logprobs_in(reply: Any) -> list[TokenLogprob]:
    """Those in a shape other than OpenAI's count as none, and must not fail an answer that needs none."""
    for part in _parts(reply):
        with suppress(FeatureGapError):
            if found := logprobs_of(_get(part, "logprobs")):
                return found
    return []


def _parts(reply: Any) -> list[Any]:
    inner = (_get(reply, name) for name in _INNER)
    return [reply, *(each[0] if isinstance(each, list) else each for each in inner if each)]


def _get(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
