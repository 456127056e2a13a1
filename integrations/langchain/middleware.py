"""The policy for `create_agent`."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables.config import ensure_config, var_child_runnable_config

from featuregap_rag import Outcome, Policy, Score, Scorer
from featuregap_rag.log import Observers
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import Writer
from featuregap_rag.text.passages import Context, join_passages

from .messages import last_question, new_tool_call, tool_passages
from .scores import final_message, reread


class FeatureGapMiddleware(AgentMiddleware):
    """Scores an agent's final answer against what its tools returned since the user last spoke, and applies `policy`.

    A retry shows the model the passages of `retrieve` as the result of its search tool, in place of the earlier ones.
    """

    def __init__(
        self,
        scorer: Scorer,
        policy: Policy | None = None,
        *,
        retrieve: Retrieve | None = None,
        on_score: Callable[[Score], Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        writer: Writer = "other",
    ) -> None:
        super().__init__()
        self._scorer, self._policy, self._retrieve, self._writer = scorer, policy or Policy(), retrieve, writer
        self._observers = Observers(on_score, log)

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        with _unobserved():
            turn = _Turn(request, handler(request))
        if not _is_final(turn.responses[0]):
            return turn.responses[0]

        def answer(question: str, context: Context) -> Score:
            if context is not turn.passages:
                with _unobserved():
                    turn.responses.append(handler(turn.retry(context)))
            return self._score(question, context, turn.responses[-1])

        return turn.finish(self._policy.run(answer, turn.question, turn.passages, self._retrieve))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        with _unobserved():
            turn = _Turn(request, await handler(request))
        if not _is_final(turn.responses[0]):
            return turn.responses[0]

        async def answer(question: str, context: Context) -> Score:
            if context is not turn.passages:
                with _unobserved():
                    turn.responses.append(await handler(turn.retry(context)))
            return await asyncio.to_thread(self._score, question, context, turn.responses[-1])

        return turn.finish(await self._policy.arun(answer, turn.question, turn.passages, self._retrieve))

    def _score(self, question: str, context: Context, response: ModelResponse) -> Score:
        reply = _reply(response)
        if not _is_final(response):  # a retry that calls tools again would escape the budget
            reply = AIMessage("")
        elif reply.tool_calls:  # structured output, given as a call
            reply = AIMessage(json.dumps(reply.tool_calls[0]["args"], ensure_ascii=False))
        score, writer = reread(self._scorer, question, context, reply, self._writer)
        self._observers.tell(question, context, score.with_threshold(self._policy.threshold), writer)
        return score


class _Turn:
    """The drafts for one question."""

    def __init__(self, request: ModelRequest, first: ModelResponse) -> None:
        self._request = request
        self._asked_at, self.question = last_question(request.messages)
        self.passages = tool_passages(request.messages)
        self.responses = [first]
        self._search: list[Any] = []

    def retry(self, context: Context) -> ModelRequest:
        asked, since = self._request.messages[: self._asked_at + 1], self._request.messages[self._asked_at + 1 :]
        earlier = [call for message in since if isinstance(message, AIMessage) for call in message.tool_calls]
        name, arguments = (
            (earlier[0]["name"], earlier[0]["args"]) if earlier else ("retrieve", {"query": self.question})
        )
        call = new_tool_call(name, arguments)
        result = ToolMessage(join_passages(context), tool_call_id=call["id"], name=name)
        self._search = [AIMessage("", tool_calls=[call]), result]
        return self._request.override(messages=[*asked, *self._search])

    def finish(self, outcome: Outcome) -> ModelResponse:
        message = final_message(outcome, [_reply(response) for response in self.responses])
        if outcome.action == "abstain":
            return ModelResponse(result=[message])
        last = self.responses[-1]
        result: list[BaseMessage] = [message if each is _reply(last) else each for each in last.result]
        return ModelResponse(result=[*self._search, *result], structured_response=last.structured_response)


def _reply(response: ModelResponse) -> AIMessage:
    return next(message for message in response.result if isinstance(message, AIMessage))


def _is_final(response: ModelResponse) -> bool:
    return response.structured_response is not None or not _reply(response).tool_calls


@contextmanager
def _unobserved() -> Iterator[None]:
    """Without callbacks a draft reaches no stream. The `nostream` tag alone would leave it in `astream_events`."""
    token = var_child_runnable_config.set({**ensure_config(), "callbacks": []})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
