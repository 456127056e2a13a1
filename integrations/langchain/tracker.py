"""The callback handler that follows a tree of runs. The observer and the guards build on it."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import LLMResult

from ..grounds import Grounds
from .messages import text_in
from .pairing import Asked, Run, pair
from .passages import whole
from .tool_results import distinct, passages_in, results_in, said_in, without

SKIP_TAG = "featuregap:skip"


class Tracker(BaseCallbackHandler):
    """`top` adopts the runs whose parents it never met. Without it each is a root, as under a bound sub-chain."""

    def __init__(self, top: Run | None = None, most_open: int = 2**14, tools: Collection[str] | None = None) -> None:
        self._top, self._most_open, self._retrieval_tools = top, most_open, tools
        self._lock = threading.RLock()
        self._open: OrderedDict[UUID, Run] = OrderedDict()

    def grounds_of(self, messages: Sequence[BaseMessage]) -> Grounds | None:
        """Those of the open model call with these messages."""
        prompt = tuple(map(text_in, messages))
        with self._lock:
            return next((run.grounds for run in reversed(self._open.values()) if run.prompt == prompt), None)

    def began(self, call: Run, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]) -> None:
        """A model call that may be an answer has its `grounds`, whose passages are empty if none were seen."""

    def ended(self, call: Run, replies: list[AIMessage]) -> None:
        """Such a call has its replies."""

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        with self._lock:
            opened = self._start(run)
            # A streamed chain's own inputs are not known until it ends, but those of its prompt are.
            if asked := Asked.of(inputs):
                for each in filter(None, (opened, opened.parent)):
                    each.inputs.append(asked)

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        self._start(run).is_tool = True

    def on_tool_end(self, output: Any, **run: Any) -> None:
        if not (tool := self._end(None, **run)):
            return
        with self._lock:
            documents = [document for _, found in tool.retrievals for document in found]
            for result in [ToolMessage(output, tool_call_id="")] if isinstance(output, str) else results_in(output):
                passages = without(tool.said, shown := passages_in(result, documents))
                if passages != shown:  # a model's words stand for what that model was given
                    passages = distinct([*passages, *(tool.inner or whole(documents))])
                for ancestor in tool.ancestors():
                    ancestor.traced += [(result.tool_call_id, passages)] if documents or tool.said else []

    def on_retriever_start(self, serialized: Any, query: str, **run: Any) -> None:
        self._start(run).query = query if isinstance(query, str) else ""

    def on_retriever_end(self, documents: Sequence[Document], **run: Any) -> None:
        with self._lock:
            ended = self._end(None, **run)
            if ended and not ended.is_inside_retriever:  # an inner one's may have been discarded
                for ancestor in ended.ancestors():
                    ancestor.retrievals.append((ended.query or "", documents))

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], **run)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **run: Any) -> None:
        call, metadata = self._start(run), run.get("metadata") or {}
        if call.is_inside_retriever or SKIP_TAG in (run.get("tags") or ()) or "lc_source" in metadata:
            return
        with self._lock:
            call.prompt = tuple(map(text_in, messages[0]))
            call.grounds = pair(call, messages[0], self._retrieval_tools)
            for tool in filter(lambda each: each.is_tool, call.ancestors()):
                tool.inner += call.grounds.passages
        self.began(call, messages[0], metadata)

    def on_llm_end(self, response: LLMResult, **run: Any) -> None:
        if ended := self._replies(response, run):
            self.ended(*ended)

    def _replies(self, response: LLMResult, run: dict[str, Any]) -> tuple[Run, list[AIMessage]] | None:
        if not (call := self._end(None, **run)):
            return None
        replies = [
            getattr(each, "message", None) or AIMessage(each.text, response_metadata=each.generation_info or {})
            for each in response.generations[0]
        ]
        with self._lock:
            for tool in () if call.is_inside_retriever else filter(lambda each: each.is_tool, call.ancestors()):
                tool.said += [text for reply in replies for text in said_in(reply)]
        return (call, replies) if call.grounds else None

    def _start(self, run: dict[str, Any]) -> Run:
        with self._lock:
            parent = self._open.get(run.get("parent_run_id"), self._top)  # type: ignore[arg-type]
            opened = self._open[run["run_id"]] = Run(run["run_id"], parent)
            if len(self._open) > self._most_open:  # an abandoned stream never ends
                self._open.popitem(last=False)
            return opened

    def _end(self, _outputs: Any, **run: Any) -> Run | None:
        with self._lock:
            return self._open.pop(run["run_id"], None)

    on_chain_end = on_chain_error = on_tool_error = on_retriever_error = on_llm_error = _end  # type: ignore[assignment]
