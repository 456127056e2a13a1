"""One step of a guarded agent: its drafts, and what of them reaches the stream, the context and the memory."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from llama_index.core.agent.workflow import AgentOutput, AgentStream, BaseWorkflowAgent, ReActAgent
from llama_index.core.llms import ChatMessage, TextBlock
from llama_index.core.memory import BaseMemory

from featuregap_rag.policy import Retrieve
from featuregap_rag.score import METADATA_KEY
from featuregap_rag.text.passages import Context, join_passages

from ..draft import Setup
from ..evidence import Evidence, react
from ..sources import with_sources
from ..turn import Turn, Verdict
from .scores import as_nodes
from .staging import StagedContext, scratch_memory
from .tool_watch import as_passages
from .watch import Watch


@dataclass
class Step:
    output: AgentOutput
    context: StagedContext
    for_memory: list[ChatMessage] = field(default_factory=list)  # the turn's calls and results, and last its answer

    @property
    def is_answer(self) -> bool:
        return not (self.output.tool_calls or self.output.retry_messages)


class AgentTurn(Turn):
    def __init__(
        self,
        setup: Setup,
        retrieve: Retrieve | None,
        agent: BaseWorkflowAgent,
        context: Any,
        llm_input: list[ChatMessage],
        memory: BaseMemory,
        is_structured: bool,
    ) -> None:
        super().__init__(setup, retrieve)
        self._agent = agent
        self._context = context
        self._llm_input = llm_input
        self._memory = memory
        self._is_prose = not (is_structured or isinstance(agent, ReActAgent))  # whose stream has its thoughts too

    @property
    def flows(self) -> bool:
        return super().flows and self._is_prose

    async def write(self, evidence: Evidence, tools: Sequence[Any]) -> Step:
        return await self._take_step(evidence, self._llm_input, tools)

    async def rewrite(self, passages: Context) -> None:
        """Write a retry from other passages, which stand in the place of the turn's calls."""
        evidence = replace(self.drafts[0].evidence, passages=as_passages(as_nodes(passages)), earlier=())
        asked_at = max(index for index, message in enumerate(self._llm_input) if message.role == "user")
        prompt = f"Context:\n{join_passages(evidence.passages)}\n\nQuestion: {evidence.question}"
        llm_input = [*self._llm_input[:asked_at], ChatMessage(role="user", content=prompt)]
        await self._take_step(evidence, llm_input, [])

    async def go_on(self) -> AgentOutput:
        """Let a step that only calls tools through. The text beside a call is not scored."""
        step: Step = self.drafts[0].result
        if self.has_failed:
            _set_text(step.output.response, self.released)
            step.output.raw = None
        if self.released or self.has_failed:
            text = step.output.response.content or ""
            self._stream(text.removeprefix(self.released), text, tool_calls=step.output.tool_calls)
        else:
            self._replay(step)
        await step.context.store.commit()
        return step.output

    async def show(self, verdict: Verdict) -> AgentOutput:
        """Stream and remember the answer that the user may see, and return it with its score."""
        first: Step = self.drafts[0].result
        chosen: Step = verdict.draft.result
        output = chosen.output
        is_changed = verdict.is_replaced or bool(verdict.notice)
        if is_changed:
            message = ChatMessage(role="assistant", content=verdict.text)
            output = AgentOutput(response=message, current_agent_name=output.current_agent_name)
        if is_changed or self.released:
            self._stream(verdict.rest, verdict.text)
        else:
            self._replay(chosen)
        for_memory = first.for_memory
        if is_changed or chosen is not first:
            for_memory = [*for_memory[:-1], self._remembered(for_memory, output.response)]
        await first.context.store.commit()
        await self._memory.aput_messages(for_memory)
        output[METADATA_KEY] = with_sources(verdict.metadata(), verdict.draft.evidence.passages)
        return output

    async def _take_step(self, evidence: Evidence, llm_input: list[ChatMessage], tools: Sequence[Any]) -> Step:
        draft = self.draft(evidence)
        is_local = getattr(self._agent.llm, "scorer", None) is self._setup.scorer
        draft.begin(evidence, is_local, reads_ahead=not is_local)
        context: Any = StagedContext(self._context, is_blank=len(self.drafts) > 1)
        with Watch(self._setup.scorer, draft, knows_evidence=True).active():
            writing = asyncio.create_task(self._agent.take_step(context, llm_input, tools, self._memory))
        writing.add_done_callback(lambda _: context.deltas.put_nowait(None))
        try:
            while (delta := await context.deltas.get()) is not None:
                if self._is_prose:
                    draft.add(delta)
                if text := await self.arelease(delta):
                    self._stream(text, self.released)
            step = Step(await writing, context)
            draft.result = step
        finally:
            writing.cancel()
        if step.is_answer:
            memory = scratch_memory([])
            step.output = await self._agent.finalize(context, step.output, memory)
            step.for_memory = memory.get_all()
            draft.answer = step.output.response.content or ""
        return step

    def _remembered(self, for_memory: list[ChatMessage], shown: ChatMessage) -> ChatMessage:
        """Return what takes the place of the memory's last message. ReAct keeps its calls in that one too."""
        if isinstance(self._agent, ReActAgent) and for_memory:
            text = react.with_answer(for_memory[-1].content or "", shown.content or "")
            return ChatMessage(role="assistant", content=text)
        return shown

    def _replay(self, step: Step) -> None:
        for event in step.context.held:
            self._context.write_event_to_stream(event)

    def _stream(self, delta: str, text: str, **fields: Any) -> None:
        if self._agent.streaming:
            event = AgentStream(delta=delta, response=text, current_agent_name=self._agent.name, **fields)
            self._context.write_event_to_stream(event)


def _set_text(message: ChatMessage, text: str) -> None:
    """Change it in place, since the agent's scratchpad holds the same message. Its other blocks stay."""
    message.blocks = [block for block in message.blocks if not isinstance(block, TextBlock)]
    if text:
        message.blocks.append(TextBlock(text=text))
