"""One tool call of a guarded agent: what in its result is evidence, and whether the user will take it for an answer."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tracers.context import register_configure_hook

from featuregap_rag.score import METADATA_KEY

from ..draft import Setup
from ..turn import Turn, Verdict
from .agent_turn import grounds_in
from .messages import text_in
from .pairing import Run
from .scores import verdict_metadata
from .tool_results import EVIDENCE_KEY, RETURNED_DIRECTLY, claims_in, distinct, passages_in, results_in, without
from .tracker import Tracker

# A tool's config is fixed before any middleware runs; a handler in this variable joins it.
_tracker: ContextVar[Tracker | None] = ContextVar("featuregap_tool_tracker", default=None)
register_configure_hook(_tracker, inheritable=True)


class ToolTurn(Turn):
    def __init__(self, setup: Setup, retrieval_tools: Collection[str] | None, request: Any) -> None:
        super().__init__(setup)
        self._request, self._retrieval_tools = request, retrieval_tools
        self._top = Run(uuid.uuid4(), None, is_tool=True)

    @contextmanager
    def watching(self) -> Iterator[None]:
        tracker = Tracker(self._top)
        tracker.run_inline = True
        token = _tracker.set(tracker)
        try:
            yield
        finally:
            _tracker.reset(token)

    def is_answer(self, output: Any) -> bool:
        """Notes the evidence on each result. One that ends the agent is an answer if a model wrote it."""
        traced, is_direct = dict(self._top.traced), getattr(self._request.tool, "return_direct", False)
        for result in results_in(output):
            if (passages := traced.get(result.tool_call_id)) is not None:
                result.response_metadata[EVIDENCE_KEY] = [each.dump() for each in passages]
            text, shown = text_in(result), passages_in(result)
            if is_direct:
                grounds = grounds_in(self._request.state, self._request.state["messages"], self._retrieval_tools)
                said = [*self._top.said, *claims_in(self._request.tool_call["args"], grounds.question)]
                if without(said, shown) != shown:
                    draft = self.draft(replace(grounds, passages=distinct([*grounds.passages, *(passages or ())])))
                    draft.answer, draft.result = text, result
                    return True
            if is_direct or without(self._top.said, shown) != shown:
                why = RETURNED_DIRECTLY if is_direct else "a model's words in a tool's result are not scored"
                result.response_metadata[METADATA_KEY] = self._setup.unscored(text, why).as_metadata(text)
        return False

    def enforce(self, verdict: Verdict) -> None:
        result: ToolMessage = verdict.draft.result
        if verdict.is_withheld:
            result.content, result.artifact, result.response_metadata = verdict.text, None, {}
        elif verdict.notice:
            result.content = verdict.text
        result.response_metadata[METADATA_KEY] = verdict_metadata(verdict)
