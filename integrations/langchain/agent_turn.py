"""One model call of a guarded agent, without the parts that differ between sync and async."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langgraph.types import Command

from featuregap_rag.policy import Retrieve
from featuregap_rag.text.passages import Context, join_passages

from ..draft import Setup
from ..evidence import Evidence, EvidenceRule, Passage
from ..turn import Turn, Verdict
from . import calls
from .hiding import draft_callbacks
from .messages import answer_of, last_question, new_tool_call
from .pairing import Run, pair
from .passages import documents_of, whole
from .scores import final_message, with_metadata
from .streams import Relay, Tap
from .tool_results import conversation
from .tracker import Tracker

TURN_KEY = "featuregap_turn"


class TurnState(AgentState):
    """A summary may replace the question and the tools' results among the messages, so they are kept beside them."""

    featuregap_turn: NotRequired[Annotated[dict[str, Any] | None, PrivateStateAttr]]


def evidence_in(state: Any, messages: Sequence[BaseMessage], rule: EvidenceRule) -> Evidence:
    """Return the evidence in an agent's messages, before any model has been called with them."""
    evidence = rule.gather(conversation(messages), has_tools=True, before_summary=_kept_in(state))
    return replace(evidence, metadata=calls.config_metadata())


def _kept_in(state: Any) -> Evidence | None:
    kept = state.get(TURN_KEY)
    if not kept:
        return None
    return Evidence(kept["question"], [Passage.load(stored) for stored in kept["passages"]], kept["history"])


class AgentTurn(Turn, Tracker):
    """It is also a callback handler of its drafts, and so sees the prompt as all other middleware has left it."""

    raise_error = True
    run_inline = True

    def __init__(self, setup: Setup, retrieve: Retrieve | None, request: Any, is_async: bool) -> None:
        Turn.__init__(self, setup, retrieve)
        Tracker.__init__(self, setup.rule, Run(uuid.uuid4(), None, turn=_kept_in(request.state)))
        self._request = request
        self._evidence = evidence_in(request.state, request.messages, setup.rule)
        self.relay = Relay(ensure_config(), is_async)
        self._taps = [Tap(self._arelay if is_async else self._relay)] if self.relay.has_readers else []
        self._searches: list[list[BaseMessage]] = []
        self._calls = 0  # inner middleware may call a model again, as for a fallback

    @property
    def context(self) -> Context:
        return [passage.document or passage for passage in self.drafts[0].evidence.passages]

    @property
    def is_answer(self) -> bool:
        return _is_final(self.drafts[-1].result)

    @property
    def flows(self) -> bool:
        return super().flows and not self._request.response_format

    @contextmanager
    def writing(self, passages: Context | None) -> Iterator[ModelRequest]:
        """Open a draft, and yield its request: the agent's own, or one with a retry's passages."""
        request = self._request
        evidence = self._evidence
        search = []
        if passages is not None:
            question_index, _ = last_question(request.messages)
            asked = request.messages[: question_index + 1 or 1]  # or the summary in its place
            search = self._search(request.messages[len(asked) :], passages)
            request = request.override(messages=[*asked, *search])
            evidence = replace(evidence, passages=whole(documents_of(passages)))
        self._searches.append(search)
        self.draft(evidence)
        config = ensure_config()
        token = var_child_runnable_config.set({**config, "callbacks": draft_callbacks(config, self, *self._taps)})
        try:
            yield request
        finally:
            var_child_runnable_config.reset(token)

    def wrote(self, response: ModelResponse) -> None:
        draft = self.drafts[-1]
        reply = _reply(response)
        calls.end(draft, self._setup.scorer, reply)
        draft.result = response
        draft.answer = answer_of(reply)
        if not _is_final(response):  # a retry that calls tools again would escape the budget
            draft.answer = ""
        elif reply.tool_calls:  # structured output, given as a call
            answered = {message.tool_call_id for message in response.result if isinstance(message, ToolMessage)}
            call = next((call for call in reply.tool_calls if call["id"] in answered), reply.tool_calls[0])
            draft.answer = call["args"]

    def response(self, verdict: Verdict | None) -> tuple[ExtendedModelResponse, AIMessage, str]:
        """Return the response, its reply, and what of that was not yet released. A call of tools has no verdict."""
        draft = verdict.draft if verdict else self.drafts[0]
        reply = _reply(draft.result)
        if verdict:
            # The score of a structured answer must not seem to cover the text beside it.
            chosen = _with_text(reply, "") if reply.tool_calls else reply
            message = final_message(verdict, chosen, [_reply(attempt.result) for attempt in self.drafts])
            rest = verdict.rest
        else:
            message = self._marked(_with_text(reply, self.released) if self.has_failed else reply)
            rest = message.text.removeprefix(self.released)

        if verdict and verdict.is_withheld:
            response: ModelResponse = ModelResponse([message])
        else:
            search = self._searches[self.drafts.index(draft)]
            result = [message if written is reply else written for written in draft.result.result]
            response = ModelResponse([*search, *result], draft.result.structured_response)
        update = self._update(verdict)
        command: Command[Any] | None = Command(update=update) if update else None
        return ExtendedModelResponse(response, command), message, rest

    def _marked(self, reply: AIMessage) -> AIMessage:
        mark = self._setup.unscored(str(reply.text), "text beside a tool call is not scored")
        return with_metadata(reply, mark.as_metadata(mark.answer))

    def _update(self, verdict: Verdict | None) -> dict[str, Any]:
        if verdict is None:
            evidence = self.drafts[0].evidence
            passages = [passage.dump() for passage in evidence.passages if passage not in evidence.earlier]
            return {TURN_KEY: {"question": evidence.question, "passages": passages, "history": evidence.history}}
        update: dict[str, Any] = {TURN_KEY: None} if self._request.state.get(TURN_KEY) else {}
        # An agent without tools would ask its model again until it got a structured answer.
        if verdict.is_withheld and self._request.response_format:
            update["jump_to"] = "end"
        return update

    def paired(self, call: Run, messages: Sequence[BaseMessage], has_tools: bool) -> Evidence:
        typed = last_question(self._request.state["messages"])[1] or None
        seen = pair(call, messages, self._rule, self.traced, bool(self._request.tools), typed)
        if len(self.drafts) > 1:  # a retry is judged on its own passages
            return replace(self.drafts[-1].evidence, facts=seen.facts)
        return replace(seen, metadata=self._evidence.metadata)

    def began(self, call: Run, messages: Sequence[BaseMessage], metadata: Mapping[str, Any]) -> None:
        assert call.evidence is not None
        call.draft = self.drafts[-1]
        self._calls += 1
        calls.begin(call.draft, self._setup.scorer, call.evidence, messages, metadata)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        call = self._open.get(run["run_id"])
        if call and call.draft:
            calls.add(call.draft, token, chunk)

    def _relay(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        if text := self.release(self._piece(token, chunk, run)):
            self.relay.send(text)

    async def _arelay(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        if text := await self.arelease(self._piece(token, chunk, run)):
            await self.relay.asend(text)

    def _piece(self, token: Any, chunk: Any, run: Mapping[str, Any]) -> str:
        call = self._open.get(run["run_id"])
        if not (call and call.draft and self._calls == 1):
            return ""
        return self.relay.follow(getattr(chunk, "message", token))

    def _search(self, since: Sequence[BaseMessage], passages: Context) -> list[BaseMessage]:
        """Return a tool call and its result, which give the model a retry's passages."""
        earlier = (call for message in since if isinstance(message, AIMessage) for call in message.tool_calls)
        first = next((call for call in earlier if self._rule.counts(call["name"])), None)
        if first:
            call = new_tool_call(first["name"], first["args"])
        else:
            call = new_tool_call("retrieve", {"query": self._evidence.question})
        return [
            AIMessage("", tool_calls=[call]),
            ToolMessage(join_passages(passages), tool_call_id=call["id"], name=call["name"]),
        ]


def _reply(response: ModelResponse) -> AIMessage:
    return next(message for message in response.result if isinstance(message, AIMessage))


def _is_final(response: ModelResponse) -> bool:
    return response.structured_response is not None or not _reply(response).tool_calls


def _with_text(reply: AIMessage, text: str) -> AIMessage:
    """Return the reply with this text. Its other blocks, such as signed reasoning, stay."""
    blocks = [block for block in reply.content if isinstance(block, dict) and block.get("type") != "text"]
    if blocks and text:
        blocks.append({"type": "text", "text": text})
    return reply.model_copy(update={"content": blocks or text})
