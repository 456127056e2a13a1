"""The callback handler that follows a tree of runs. The observer and the guards build on it."""

import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import LLMResult

from ..evidence import Evidence, EvidenceRule, Passage
from ..evidence.own_words import without
from ..evidence.passages import distinct
from ..recent import Recent
from .messages import text_in
from .pairing import Asked, Run, pair
from .passages import whole
from .tool_results import passages_in, results_in, said_in

SKIP_TAG = "featuregap:skip"

_MOST_TRACED = 4096  # tools' results, which a later turn of their conversation may be answered from


class Tracker(BaseCallbackHandler):
    """`top` adopts the runs whose parents it never met. Without it each is a root, as under a bound sub-chain."""

    def __init__(self, rule: EvidenceRule, top: Run | None = None, most_open: int = 2**14) -> None:
        self._rule = rule
        self._top = top
        self._most_open = most_open
        self._lock = threading.RLock()
        self._open: OrderedDict[UUID, Run] = OrderedDict()
        self._traced: Recent[list[Passage]] = Recent(_MOST_TRACED)

    def traced(self, result: ToolMessage) -> list[Passage] | None:
        """Return the evidence of a result whose tool was seen to run a retriever or a model."""
        return self._traced.get(_key_of(result))

    def paired(self, call: Run, messages: Sequence[BaseMessage], has_tools: bool) -> Evidence:
        return pair(call, messages, self._rule, self.traced, has_tools)

    def evidence_of(self, messages: Sequence[BaseMessage]) -> Evidence | None:
        """Return the evidence of the open model call with these messages."""
        prompt = tuple(map(text_in, messages))
        with self._lock:
            return next((run.evidence for run in reversed(self._open.values()) if run.prompt == prompt), None)

    def began(self, call: Run, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]) -> None:
        """Called when a model call that may be an answer starts. Its `evidence` may have no passages."""

    def ended(self, call: Run, replies: list[AIMessage]) -> None:
        """Called when such a call has its replies."""

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        with self._lock:
            opened = self._start(run)
            # A streamed chain's own inputs are not known until it ends, but those of its prompt are.
            if asked := Asked.of(inputs):
                for owner in filter(None, (opened, opened.parent)):
                    owner.inputs.append(asked)

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        self._start(run).is_tool = True

    def on_tool_end(self, output: Any, **run: Any) -> None:
        tool = self._end(None, **run)
        if tool is None:
            return
        with self._lock:
            documents = [document for _, found in tool.retrievals for document in found]
            results = [ToolMessage(output, tool_call_id="")] if isinstance(output, str) else results_in(output)
            for result in results:
                shown = passages_in(result, documents)
                passages = without(tool.said, shown)
                if passages != shown:  # a model's words stand for what that model was given
                    passages = distinct([*passages, *(tool.inner or whole(documents))])
                if documents or tool.said:
                    self._traced.put(_key_of(result), passages)

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._start(run).query = query if isinstance(query, str) else ""

    def on_retriever_end(self, documents: Sequence[Document], **run: Any) -> None:
        with self._lock:
            ended = self._end(None, **run)
            if ended and not ended.is_inside_retriever:  # an inner one's may have been discarded
                is_in_tool = False
                for ancestor in ended.ancestors():
                    ancestor.retrievals.append((ended.query or "", documents))
                    is_in_tool |= ancestor.is_tool
                    ancestor.has_searched |= not is_in_tool

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **run)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **run: Any) -> None:
        call = self._start(run)
        metadata = run.get("metadata") or {}
        if call.is_inside_retriever or SKIP_TAG in (run.get("tags") or ()) or "lc_source" in metadata:
            return
        with self._lock:
            call.prompt = tuple(map(text_in, messages[0]))
            call.evidence = self.paired(call, messages[0], bool((run.get("invocation_params") or {}).get("tools")))
            for ancestor in call.ancestors():
                if ancestor.is_tool:
                    ancestor.inner += call.evidence.passages
        self.began(call, messages[0], metadata)

    def on_llm_end(self, response: LLMResult, **run: Any) -> None:
        if ended := self._replies(response, run):
            self.ended(*ended)

    def _replies(self, response: LLMResult, run: dict[str, Any]) -> tuple[Run, list[AIMessage]] | None:
        call = self._end(None, **run)
        if call is None:
            return None
        replies = [
            getattr(choice, "message", None) or AIMessage(choice.text, response_metadata=choice.generation_info or {})
            for choice in response.generations[0]
        ]
        with self._lock:
            for ancestor in () if call.is_inside_retriever else call.ancestors():
                if ancestor.is_tool or ancestor.parent is None:
                    ancestor.said += [text for reply in replies for text in said_in(reply)]
        return (call, replies) if call.evidence else None

    def _start(self, run: dict[str, Any]) -> Run:
        with self._lock:
            parent = self._open.get(run.get("parent_run_id"), self._top)  # type: ignore[arg-type]
            opened = Run(run["run_id"], parent)
            self._open[opened.id] = opened
            if len(self._open) > self._most_open:  # an abandoned stream never ends
                self._open.popitem(last=False)
            return opened

    def _end(self, _outputs: Any, **run: Any) -> Run | None:
        with self._lock:
            return self._open.pop(run["run_id"], None)

    on_chain_end = on_chain_error = on_tool_error = on_retriever_error = on_llm_error = _end  # type: ignore[assignment]


def _key_of(result: ToolMessage) -> tuple[str, int]:
    return result.tool_call_id, hash(text_in(result))
