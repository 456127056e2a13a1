"""Reading a score from a result, scoring a message, and attaching an outcome to one."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import add_usage

from featuregap_rag import FeatureGapError, Outcome, Score, Scorer
from featuregap_rag.score import METADATA_KEY, Writer
from featuregap_rag.text.passages import Context

from ..generation import explain_reread


def get_score(result: Any) -> Score:
    """The score on a message, on a list of chunks, or on the last message of an agent's or a graph's state."""
    if isinstance(result, Mapping) and "messages" in result:
        result = result["messages"]
    if isinstance(result, list):
        result = next((each for each in reversed(result) if _is_reply(each)), None)
    if score := attached_score(result):
        return score
    raise FeatureGapError(
        "this result carries no score: it must be a message from ChatFeatureGap, guard or FeatureGapMiddleware, "
        "taken before any output parser. A callback's scores are in its `get_score(run_id)`"
    )


def _is_reply(message: Any) -> bool:
    return isinstance(message, AIMessage) and bool(message.text or message.response_metadata or message.tool_calls)


def attached_score(message: Any) -> Score | None:
    stored = getattr(message, "response_metadata", {}).get(METADATA_KEY)
    return None if stored is None else Score.model_validate(stored)


def same_pass_score(scorer: Scorer, message: BaseMessage) -> Score | None:
    """What `ChatFeatureGap` read while it wrote this very text, under this scorer's probe."""
    score = attached_score(message)
    is_usable = score and score.status != "no_context" and score.probe_id == scorer.info.probes["self"].probe_id
    return score if score and is_usable and score.answer == message.text else None


def reread(
    scorer: Scorer, question: str, context: Context, message: BaseMessage, writer: Writer
) -> tuple[Score, Writer]:
    attached = attached_score(message)
    if attached and message.response_metadata.get("model_name") == scorer.info.model:
        return explain_reread(scorer.score(question, context, str(message.text), writer="self"), attached), "self"
    score = scorer.score(question, context, str(message.text), writer=writer)
    stop_reason = message.response_metadata.get("finish_reason") or message.response_metadata.get("stop_reason")
    return score.model_copy(update={"truncated": stop_reason in ("length", "max_tokens")}), writer


def final_message(outcome: Outcome, drafts: Sequence[AIMessage]) -> AIMessage:
    """The last draft or the abstention, with the usage of every draft. Nothing else of a rejected one survives."""
    usages = [draft.usage_metadata for draft in drafts if draft.usage_metadata]
    message = AIMessage(outcome.answer) if outcome.action == "abstain" else drafts[-1]
    metadata = message.response_metadata | {METADATA_KEY: outcome.as_metadata()}
    usage = reduce(add_usage, usages) if usages else None
    return message.model_copy(update={"response_metadata": metadata, "usage_metadata": usage})
