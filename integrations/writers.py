"""What providers say beside an answer: its id, why it ended, and its log-probabilities."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from featuregap_rag import FeatureGapError
from featuregap_rag.text.logprobs import TokenLogprob, logprobs_of

_REASON_KEYS = (
    "finish_reason",
    "finishReason",
    "normalized_finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "status",
    "reason",
)
_CUT_OFF = {"length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete"}
_FAILED = {
    *("error", "failed", "abort", "cancelled", "insufficient_system_resource", "network_error"),
    *("content_filter", "content_filtered", "guardrail_intervened", "refusal", "sensitive"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "malformed_function_call"),
}
_INNER_KEYS = ("choices", "candidates", "delta", "messageStop", "response", "incomplete_details")


def is_cut_off(reply: Any) -> bool:
    """Tell whether a limit cut the answer off. `reply` is a `response_metadata`, or a provider's response or chunk."""
    return not _CUT_OFF.isdisjoint(_reasons(reply))


def failure_in(reply: Any) -> str | None:
    """Return why the provider broke the answer off or filtered it, if it did."""
    for reason in _reasons(reply):
        if reason in _FAILED:
            return f"the writer did not finish: {reason}"
    if any(_get(part, "error") for part in _parts(reply)):
        return "the writer did not finish: error"
    return None


def id_of(reply: Any) -> str | None:
    response_id = _get(reply, "id")
    return response_id if isinstance(response_id, str) else None


def logprobs_in(reply: Any) -> list[TokenLogprob]:
    """Return those in OpenAI's shape. Another shape must not fail an answer that needs none."""
    for part in _parts(reply):
        with suppress(FeatureGapError):
            if found := logprobs_of(_get(part, "logprobs")):
                return found
    return []


def _reasons(reply: Any) -> list[str]:
    reasons = (_get(part, key) for part in _parts(reply) for key in _REASON_KEYS)
    return [str(getattr(reason, "name", reason)).casefold() for reason in reasons if reason]


def _parts(reply: Any) -> list[Any]:
    parts = [reply]
    for key in _INNER_KEYS:
        if inner := _get(reply, key):
            parts.append(inner[0] if isinstance(inner, list) else inner)
    return parts


def _get(holder: Any, key: str) -> Any:
    return holder.get(key) if isinstance(holder, Mapping) else getattr(holder, key, None)
