"""One tool call of a guarded agent: what in its result is evidence, and whether the user will take it for an answer."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tracers.context import register_configure_hook

from featuregap_rag.score import METADATA_KEY

from ..draft import Setup
from ..evidence.own_words import claims_in, without
from ..turn import RETURNED_DIRECTLY, Turn, Verdict
from .agent_turn import evidence_in
from .messages import text_in
from .pairing import Run
from .scores import verdict_metadata
from .tool_results import EVIDENCE_KEY, passages_in, results_in
from .tracker import Tracker

# A tool's config is fixed before any middleware runs; a handler in this variable joins it.
_tracker: ContextVar[Tracker | None] = ContextVar("featuregap_tool_tracker", default=None)
register_configure_hook(_tracker, inheritable=True)


class ToolTurn(Turn):
    def __init__(self, setup: Setup, request: Any) -> None:
        super().__init__(setup)
        self._request = request
        self._top = Run(uuid.uuid4(), None, is_tool=True)
        self._tracker = Tracker(setup.rule, self._top)
        self._tracker.run_inline = True

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _tracker.set(self._tracker)
        try:
            yield
        finally:
            _tracker.reset(token)

    def is_answer(self, output: Any) -> bool:
        """Note the evidence on each result, and tell whether one ends the agent with a model's words."""
        is_direct = getattr(self._request.tool, "return_direct", False)
        for result in results_in(output):
            passages = self._tracker.traced(result)
            if passages is not None:
                result.response_metadata[EVIDENCE_KEY] = [passage.dump() for passage in passages]
            text = text_in(result)
            shown = passages_in(result)
            if is_direct:
                evidence = evidence_in(self._request.state, self._request.state["messages"], self._setup.rule)
                said = [*self._top.said, *claims_in(self._request.tool_call["args"], evidence.question)]
                if without(said, shown) != shown:
                    draft = self.draft(evidence.with_passages(passages or ()))
                    draft.answer = text
                    draft.result = result
                    return True
            if is_direct or without(self._top.said, shown) != shown:
                why = RETURNED_DIRECTLY if is_direct else "a model's words in a tool's result are not scored"
                result.response_metadata[METADATA_KEY] = self._setup.unscored(text, why).as_metadata(text)
        return False

    def enforce(self, verdict: Verdict) -> None:
        result: ToolMessage = verdict.draft.result
        if verdict.is_replaced:
            result.content = verdict.text
            result.artifact = None
            result.response_metadata = {}
        elif verdict.notice:
            result.content = verdict.text
        result.response_metadata[METADATA_KEY] = verdict_metadata(verdict)
