"""What a model call's events tell a draft."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import ensure_config

from featuregap_rag import Scorer
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.prompts.history import text_of

from ..draft import Draft
from ..evidence import Evidence
from ..generation import is_scored_in_passing
from .messages import read_message, to_chat

PROVIDER = "featuregap"


def begin(
    draft: Draft, scorer: Scorer, evidence: Evidence, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]
) -> None:
    is_own = is_local(scorer, metadata)
    draft.begin(evidence, is_own, not (is_own and is_scored_in_passing(scorer, [*map(to_chat, messages)], evidence)))


def is_local(scorer: Scorer, metadata: Mapping[str, Any]) -> bool:
    """Tell whether the call with this metadata goes to the scorer's own model."""
    return metadata.get("ls_provider") == PROVIDER and metadata.get("ls_model_name") == scorer.info.model


def add(draft: Draft, token: Any, chunk: Any) -> None:
    """Give the draft a chunk. LangChain merges their metadata, so the whole reply has their log-probabilities too."""
    draft.add(piece_of(token, chunk))
    if hasattr(chunk, "message"):
        draft.note(chunk.message.response_metadata)
        draft.add_passages(read_message(chunk.message).passages)
    else:
        draft.note(getattr(chunk, "generation_info", {}))


def end(draft: Draft, scorer: Scorer, reply: AIMessage) -> None:
    metadata = reply.response_metadata
    draft.note(metadata, is_whole=True)
    draft.add_passages(read_message(reply).passages)
    is_own = METADATA_KEY in metadata and metadata.get("model_name") == scorer.info.model
    draft.attached = metadata[METADATA_KEY] if is_own else None


def piece_of(token: Any, chunk: Any) -> str:
    """Return a chunk's text, without the reasoning that some providers stream among it."""
    return str(chunk.message.text) if hasattr(chunk, "message") else text_of(token)


def config_metadata(metadata: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the current run's metadata, with the ids among its configurable values, such as a thread's."""
    config = ensure_config()
    ids = {name: value for name, value in config["configurable"].items() if name.endswith("_id")}
    return ids | config["metadata"] | dict(metadata or {})
