"""What both frameworks' model classes do with a reply."""

from typing import Any

from featuregap_rag import FeatureGapError, Score
from featuregap_rag.backends.protocol import Reply
from featuregap_rag.score import METADATA_KEY


def reply_metadata(reply: Reply) -> dict[str, Any]:
    """A model that wrote nothing because it failed raises, as the frameworks' fallbacks and retries expect."""
    score = reply.score
    if score.status == "error" and not score.answer:
        raise FeatureGapError(f"the model could not answer: {score.detail}")
    is_cut = score.truncated or score.status == "too_long"
    return {METADATA_KEY: score.as_metadata(score.answer), "finish_reason": "length" if is_cut else "stop"}


def explain_reread(score: Score, attached: Score) -> Score:
    """Say why the score that came with the model's own answer could not be used."""
    why = attached.detail if attached.status == "no_context" else None
    return score.model_copy(
        update={
            "detail": score.detail or why or "the model answered under another probe, question or context",
            "truncated": attached.truncated,
        }
    )
