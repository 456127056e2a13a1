"""The policy for agents and for workflows of agents."""

import copy
import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from llama_index.core.agent.utils import generate_structured_response
from llama_index.core.agent.workflow import (
    AgentOutput,
    AgentStreamStructuredOutput,
    AgentWorkflow,
    BaseWorkflowAgent,
    ToolCallResult,
)
from llama_index.core.instrumentation.dispatcher import active_instrument_tags
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemory
from pydantic import Field

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY, Writer

from ..draft import Setup
from ..evidence import Evidence
from ..evidence.own_words import claims_in, without
from ..evidence.passages import result_passages
from ..sources import with_sources
from ..turn import RETURNED_DIRECTLY, Turn, Verdict
from .agent_results import ToolResults
from .agent_turn import AgentTurn
from .scores import STRUCTURED_KEY
from .tool_watch import as_passages
from .watch import watch_of, watch_tools

_DIRECT_KEY = "featuregap_direct"
_STRUCTURED_FIELDS = ("output_cls", "structured_output_fn")
_GENERATES_AT_THE_LIMIT = (
    "with early_stopping_method='generate' LlamaIndex writes an answer that no guard can reach; use 'force'"
)


def guard(
    agent: BaseWorkflowAgent | AgentWorkflow,
    *,
    scorer: Scorer,
    policy: Policy | None = None,
    retrieve: Retrieve | None = None,
    on_score: Callable[[Score], Any] | None = None,
    log: str | os.PathLike[str] | None = None,
    writer: Writer = "other",
    field: str | None = None,
    retrieval_tools: Iterable[Any] | None = None,
) -> Any:
    """Return an agent, or an `AgentWorkflow`, that runs as this one does and shows only what `policy` allows.

    Its final answer is scored against its tools' results. A rejected draft reaches no stream, context or memory.
    """
    if not isinstance(agent, BaseWorkflowAgent | AgentWorkflow):
        raise FeatureGapError(
            f"guard takes an agent or an AgentWorkflow, not {type(agent).__name__}; "
            "in a workflow of your own, guard the agent or the engine in the step that answers"
        )
    if agent.early_stopping_method == "generate":
        raise FeatureGapError(_GENERATES_AT_THE_LIMIT)
    setup = Setup(scorer, policy, on_score, log, writer, field, retrieval_tools=retrieval_tools)
    results = ToolResults()

    def guarded(inner: BaseWorkflowAgent) -> GuardedAgent:
        shaper = agent if agent.output_cls or agent.structured_output_fn else inner
        shared = {name: getattr(inner, name) for name in BaseWorkflowAgent.model_fields.keys() - {*_STRUCTURED_FIELDS}}
        own = {"inner": inner, "setup": setup, "retrieve": retrieve, "results": results}
        shape = {"answer_cls": shaper.output_cls, "answer_fn": shaper.structured_output_fn}
        return GuardedAgent(**shared, **own, **shape, timeout=inner._timeout)

    if isinstance(agent, BaseWorkflowAgent):
        return guarded(agent)
    workflow = copy.copy(agent)
    workflow.agents = {name: guarded(inner) for name, inner in agent.agents.items()}
    workflow.output_cls = None  # its agents make the structured answer, so that it is scored
    workflow.structured_output_fn = None
    return workflow


class GuardedAgent(BaseWorkflowAgent):
    """Takes each step with `inner`, through the three methods that LlamaIndex asks of an agent."""

    inner: Any = Field(exclude=True)
    setup: Any = Field(exclude=True)
    retrieve: Any = Field(exclude=True)
    results: Any = Field(exclude=True)
    answer_cls: Any = Field(exclude=True)
    answer_fn: Any = Field(exclude=True)

    async def get_tools(self, input_str: str | None = None) -> Sequence[Any]:
        return watch_tools(await self.inner.get_tools(input_str))

    async def take_step(
        self, ctx: Any, llm_input: list[ChatMessage], tools: Sequence[Any], memory: BaseMemory
    ) -> AgentOutput:
        if await ctx.store.get("early_stopping_method", default=None) == "generate":
            raise FeatureGapError(_GENERATES_AT_THE_LIMIT)
        evidence = await self._evidence(ctx, llm_input, watch_tools(tools))
        is_structured = bool(self.answer_cls or self.answer_fn)
        setup = self.setup.changed(field=None) if is_structured else self.setup
        with AgentTurn(setup, self.retrieve, self.inner, ctx, llm_input, memory, is_structured) as turn:
            step = await turn.write(evidence, tools)
            if not step.is_answer:
                return await turn.go_on()
            verdict = await turn.adecide(evidence.passages, turn.rewrite)
            value = None
            if is_structured and not verdict.is_replaced:
                verdict, value = await self._structured(verdict, llm_input)
            output = await turn.show(verdict)
        if value is not None:
            output.structured_response = value
            output[STRUCTURED_KEY] = True
            ctx.write_event_to_stream(AgentStreamStructuredOutput(output=value))
        await self.results.close_turn(ctx.store)
        return output

    async def handle_tool_call_results(self, ctx: Any, results: list[ToolCallResult], memory: BaseMemory) -> None:
        for result in results:
            await self.results.add(ctx.store, result, watch_of(result.tool_output).passages(result.tool_output))
        direct = [result for result in results if result.return_direct and not result.tool_output.is_error]
        if direct and direct[0].tool_name != "handoff":
            await ctx.store.set(_DIRECT_KEY, await self._judge_direct(ctx, direct[0], memory))
        await self.inner.handle_tool_call_results(ctx, results, memory)

    async def finalize(self, ctx: Any, output: AgentOutput, memory: BaseMemory) -> AgentOutput:
        """Return the last output, with any score of a tool's result. The model's own answer has its score already."""
        if METADATA_KEY in output:
            return output
        output = await self.inner.finalize(ctx, output, memory)
        if stored := await ctx.store.get(_DIRECT_KEY, default=None):
            output[METADATA_KEY] = stored
            await ctx.store.set(_DIRECT_KEY, None)
            await self.results.close_turn(ctx.store)
        return output

    async def _evidence(self, ctx: Any, chat: list[ChatMessage], tools: Sequence[Any]) -> Evidence:
        question = await ctx.store.get("user_msg_str", default=None)
        messages = await self.results.conversation(ctx.store, chat, tools)
        # Any other system message is the memory's summary of the conversation.
        own = [message for message in messages if message.role != "system" or self._is_own_prompt(message.text)]
        evidence = self.setup.rule.gather(own, question=question, has_tools=bool(tools))
        return replace(evidence, metadata=active_instrument_tags.get())

    def _is_own_prompt(self, text: str) -> bool:
        return not self.system_prompt or text == self.system_prompt

    async def _structured(self, verdict: Verdict, llm_input: list[ChatMessage]) -> tuple[Verdict, Any]:
        """Make and score the structured answer, which a second call writes. Return both, or an abstention and None."""
        messages = [*llm_input, *verdict.draft.result.for_memory]
        if self.answer_cls:
            value = await generate_structured_response(messages, self.llm, self.answer_cls)
        else:
            value = self.answer_fn(messages)
            value = await value if inspect.isawaitable(value) else value
        with Turn(self.setup) as turn:
            draft = turn.draft(verdict.draft.evidence)
            draft.answer = value
            draft.result = verdict.draft.result
            second = await turn.adecide()
        if second.is_replaced:
            return second, None
        if second.score.accepted and not verdict.score.accepted:
            return verdict, value
        return replace(verdict, score=second.score, outcome=second.outcome), value

    async def _judge_direct(self, ctx: Any, result: ToolCallResult, memory: BaseMemory) -> dict[str, Any]:
        """Return the score of a result that ends the run. A model's words are guarded, in place."""
        output = result.tool_output
        engine_score = getattr(output.raw_output, METADATA_KEY, None) or {}
        if "outcome" in engine_score:  # the engine is guarded itself
            return with_sources(engine_score, as_passages(output.raw_output.source_nodes))
        evidence = await self._evidence(ctx, await memory.aget(), await self.get_tools())
        shown = result_passages(output.content)
        is_echo = without(claims_in(result.tool_kwargs, evidence.question), shown) != shown
        if not (is_echo or watch_of(output).is_written_by_a_model(output)):
            return self.setup.unscored(output.content, RETURNED_DIRECTLY).as_metadata(output.content)
        with Turn(self.setup) as turn:
            turn.draft(evidence).answer = output.content
            verdict = await turn.adecide()
        if verdict.is_replaced or verdict.notice:
            output.content = verdict.text
            output.raw_output = None
        return with_sources(verdict.metadata(), verdict.draft.evidence.passages)
