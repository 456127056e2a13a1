"""Watches a guarded chain write one draft: what its models were shown, and what they said."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from featuregap_rag import FeatureGapError, Scorer

from ..draft import Draft
from . import calls
from .pairing import Run
from .passages import Passage, Shown
from .streams import Tap
from .tool_results import distinct
from .tracker import Tracker

# With these a graph inside the chain would write its draft to the checkpoints and the stream of the graph outside.
_CHECKPOINTER, _STREAM = "__pregel_checkpointer", "__pregel_stream"
_SHORTEST_NOTE = 12  # characters; a grader's "yes" passes on nothing of a document

STORES_HISTORY = (
    "this chain stores its own history, which would keep a rejected draft. "
    "Put the history around the guard: RunnableWithMessageHistory(guard(prompt | model, ...), ...)"
)
_KEEPS_CHECKPOINTS = (
    "this graph has a checkpointer, whose history would keep a rejected draft. "
    "Guard the chain inside its answering node, or give an agent FeatureGapMiddleware"
)
_RETRIEVES_ITSELF = (
    "this chain retrieves by itself, and its retriever was given guard's dictionary. Wrap only the part that answers "
    "from `question` and `context`, such as `prompt | model`; or wrap the whole chain and give guard no `retriever`"
)


class ChainWatch(Tracker):
    """`documents` are those that the guard gives the chain, or None if it leaves retrieval to the chain."""

    raise_error = run_inline = True

    def __init__(self, scorer: Scorer, draft: Draft, documents: Sequence[Document] | None) -> None:
        self._root = Run(uuid.uuid4(), None)
        super().__init__(self._root)
        self._scorer, self._draft, self._given, self._is_fed = scorer, draft, draft.grounds, documents is not None
        self._root.retrievals.append((draft.grounds.question, documents or []))
        self._latest: Run | None = None
        self.calls: list[tuple[Run, AIMessage]] = []

    @property
    def has_retrieved(self) -> bool:
        return len(self._root.retrievals) > 1 or bool(self._draft.grounds.passages)

    @property
    def has_model_call(self) -> bool:
        return self._latest is not None

    def config(self, outer: RunnableConfig, streams: bool) -> RunnableConfig:
        """Without the outer callbacks, which is what keeps the draft out of every stream."""
        kept = {key: each for key, each in outer.get("configurable", {}).items() if key not in (_CHECKPOINTER, _STREAM)}
        return {**outer, "configurable": kept, "callbacks": [self, Tap()] if streams else [self]}

    def settle(self, answer: str) -> None:
        """The answering call need not be the last: a chain may go on to check or to title its answer."""
        wrote = [each for each in self.calls if answer.strip() and answer.strip() in each[1].text]
        for call, reply in (wrote or self.calls)[-1:]:
            if call is not self._latest:
                self._draft.begin(call.grounds or self._given, reads_ahead=False)
            calls.end(self._draft, self._scorer, reply)

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        if run.get("name") in ("RunnableWithMessageHistory", "load_history"):
            raise FeatureGapError(STORES_HISTORY)
        super().on_chain_start(serialized, inputs, **run)

    def on_retriever_start(self, serialized: Any, query: Any, **run: Any) -> None:
        if self._is_fed and isinstance(query, Mapping):
            raise FeatureGapError(_RETRIEVES_ITSELF)
        super().on_retriever_start(serialized, query, **run)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        if self._latest and run["run_id"] == self._latest.id:
            calls.add(self._draft, token, chunk)

    def began(self, call: Run, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]) -> None:
        if ensure_config()["configurable"].get(_CHECKPOINTER):
            raise FeatureGapError(_KEEPS_CHECKPOINTS)
        assert call.grounds is not None
        with self._lock:
            seen, prompt = call.grounds, Shown("\0".join(call.prompt))
            # Notes that an earlier call made of some documents stand for those documents.
            notes = (run for run, reply in self.calls if len(reply.text) >= _SHORTEST_NOTE and prompt.has(reply.text))
            earlier: list[Passage] = [each for run in notes if run.grounds for each in run.grounds.passages]
            passages = distinct([*seen.passages, *earlier]) if earlier else seen.passages
            if not passages:
                passages = distinct(each for run, _ in self.calls if run.grounds for each in run.grounds.passages)
            is_rewritten = seen.passages and not self._is_fed and self._given.history
            grounds = replace(self._given, passages=passages or self._given.passages)
            call.grounds = replace(grounds, question=seen.question, asked=grounds.question) if is_rewritten else grounds
            self._latest = call
            calls.begin(self._draft, self._scorer, call.grounds, messages, metadata)

    def ended(self, call: Run, replies: list[AIMessage]) -> None:
        self.calls.append((call, replies[0]))
