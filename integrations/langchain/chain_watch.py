"""Watches a guarded chain write one draft: what its models were shown, and what they said."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from featuregap_rag import FeatureGapError

from ..draft import Draft, Setup
from ..evidence.passages import Passage, distinct
from . import calls
from .hiding import CHECKPOINTER_KEY, STREAM_KEY, draft_callbacks
from .pairing import Run
from .passages import Shown
from .streams import Tap
from .tracker import Tracker

_SHORTEST_NOTE = 12  # characters; a grader's "yes" passes on nothing of a document

STORES_HISTORY = (
    "this chain stores its own history, which would keep a rejected draft. Keep the history around the guard: "
    "pass it as the input's `history` and store the message that comes back, or make the guard a node of a graph"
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

    raise_error = True
    run_inline = True

    def __init__(self, setup: Setup, draft: Draft, documents: Sequence[Document] | None) -> None:
        self._is_fed = documents is not None
        self._root = Run(uuid.uuid4(), None, has_searched=self._is_fed)
        super().__init__(setup.rule, self._root)
        self._scorer = setup.scorer
        self._draft = draft
        self._given = draft.evidence
        self._root.retrievals.append((draft.evidence.question, documents or []))
        self._latest: Run | None = None
        self.calls: list[tuple[Run, AIMessage]] = []

    @property
    def has_retrieved(self) -> bool:
        return len(self._root.retrievals) > 1 or bool(self._draft.evidence.passages)

    @property
    def has_model_call(self) -> bool:
        return self._latest is not None

    def config(self, outer: RunnableConfig, streams: bool) -> RunnableConfig:
        """Return the chain's config, which keeps the draft out of every stream and checkpoint."""
        configurable = dict(outer.get("configurable", {}))
        configurable.pop(CHECKPOINTER_KEY, None)
        configurable.pop(STREAM_KEY, None)
        own = [self, Tap()] if streams else [self]
        return {**outer, "configurable": configurable, "callbacks": draft_callbacks(outer, *own)}

    def settle(self, answer: str) -> None:
        """Give the draft the call that wrote the answer. It need not be the last: a chain may go on to check it."""
        answer = answer.strip()
        writers = [(call, reply) for call, reply in self.calls if answer and answer in reply.text] or self.calls
        if not writers:
            return
        call, reply = writers[-1]
        if call is not self._latest:
            self._draft.begin(call.evidence or self._given, reads_ahead=False)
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
        if ensure_config()["configurable"].get(CHECKPOINTER_KEY):
            raise FeatureGapError(_KEEPS_CHECKPOINTS)
        assert call.evidence is not None
        with self._lock:
            seen = call.evidence
            passages = self._passages_behind(seen.passages, Shown("\0".join(call.prompt)))
            evidence = replace(self._given, passages=passages, facts=seen.facts, earlier=seen.earlier)
            is_rewritten = seen.passages and not self._is_fed and self._given.history and seen.asked
            if is_rewritten:
                evidence = replace(evidence, question=seen.question, asked=evidence.question)
            call.evidence = evidence
            self._latest = call
            calls.begin(self._draft, self._scorer, evidence, messages, metadata)

    def _passages_behind(self, shown: Sequence[Passage], prompt: Shown) -> Sequence[Passage]:
        """Return the passages that a prompt rests on. Notes that an earlier call made of documents stand for those."""
        all_earlier: list[Passage] = []
        behind_notes: list[Passage] = []
        for call, reply in self.calls:
            passages = call.evidence.passages if call.evidence else ()
            all_earlier += passages
            if len(reply.text) >= _SHORTEST_NOTE and prompt.has(reply.text):
                behind_notes += passages
        if behind_notes:
            return distinct([*shown, *behind_notes])
        return shown or distinct(all_earlier) or self._given.passages

    def ended(self, call: Run, replies: list[AIMessage]) -> None:
        self.calls.append((call, replies[0]))
