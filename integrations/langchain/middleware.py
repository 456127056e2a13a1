"""The policy for `create_agent`."""

import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest

from featuregap_rag import Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import Writer

from ..draft import Setup
from .agent_turn import AgentTurn, TurnState
from .hiding import check_private_names
from .tool_turn import ToolTurn


class FeatureGapMiddleware(AgentMiddleware):
    """Scores an agent's final answer against what its tools and its prompt showed it, and applies `policy`.

    A retry shows the model the passages of `retrieve` as the result of its search tool, in place of the earlier ones.
    `field` names the part of a structured answer to score, and `retrieval_tools` the tools whose results are evidence.
    """

    state_schema = TurnState

    def __init__(
        self,
        scorer: Scorer,
        policy: Policy | None = None,
        *,
        retrieve: Retrieve | None = None,
        on_score: Callable[[Score], Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
        field: str | None = None,
        retrieval_tools: Iterable[Any] | None = None,
    ) -> None:
        super().__init__()
        check_private_names()
        self._setup = Setup(scorer, policy, on_score, log, writer, field, retrieval_tools=retrieval_tools)
        self._retrieve = retrieve

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ExtendedModelResponse:
        with AgentTurn(self._setup, self._retrieve, request, is_async=False) as turn:

            def write(passages: Any = None) -> None:
                with turn.writing(passages) as asked:
                    turn.wrote(handler(asked))

            write()
            response, message, rest = turn.response(turn.decide(turn.context, write) if turn.is_answer else None)
        turn.relay.finish(message, rest)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ExtendedModelResponse:
        with AgentTurn(self._setup, self._retrieve, request, is_async=True) as turn:

            async def write(passages: Any = None) -> None:
                with turn.writing(passages) as asked:
                    turn.wrote(await handler(asked))

            await write()
            response, message, rest = turn.response(await turn.adecide(turn.context, write) if turn.is_answer else None)
        await turn.relay.afinish(message, rest)
        return response

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        with ToolTurn(self._setup, request) as turn:
            with turn.watching():
                output = handler(request)
            if turn.is_answer(output):
                turn.enforce(turn.decide())
        return output

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        with ToolTurn(self._setup, request) as turn:
            with turn.watching():
                output = await handler(request)
            if turn.is_answer(output):
                turn.enforce(await turn.adecide())
        return output
