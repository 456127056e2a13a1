"""The scorer's model as a LlamaIndex LLM."""

import uuid
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from llama_index.core.base.llms.types import ThinkingBlock, ToolCallBlock
from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.prompts import ChatPromptTemplate
from llama_index.core.tools import ToolSelection
from pydantic import Field

from featuregap_rag import FeatureGapError, Score, Scorer
from featuregap_rag.backends.protocol import Reply
from featuregap_rag.sampling import Sampling
from featuregap_rag.text.passages import join_passages

from ..evidence import Evidence
from ..evidence.own_words import parsed
from ..generation import Generation
from .watch import LOCAL_CLASS, known_evidence

_offered: ContextVar[tuple[Scorer, Evidence, Score] | None] = ContextVar("featuregap_draft", default=None)


def offer(scorer: Scorer, evidence: Evidence, draft: Score) -> None:
    """Leave the draft for the next call in this thread or task, which takes it if it would write the same again."""
    _offered.set((scorer, evidence, draft) if draft.answer and draft.status != "error" else None)


class FeatureGapLLM(FunctionCallingLLM):
    """The scorer's model as an LLM. Its replies carry a score, which `get_score` reads.

    That comes from the same pass wherever a question and passages are found in the prompt. A model that fails raises.
    """

    scorer: Scorer = Field(exclude=True)
    max_new_tokens: int | None = None  # by default, as many as the probe was fitted with
    max_thinking_tokens: int | None = None  # a reasoning model's, on top of those
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()

    @classmethod
    def class_name(cls) -> str:
        return LOCAL_CLASS

    @property
    def metadata(self) -> LLMMetadata:
        info = self.scorer.info
        length = self.max_new_tokens or info.max_new_tokens
        return LLMMetadata(
            context_window=info.window,
            num_output=length,
            is_chat_model=True,
            is_function_calling_model=info.supports_tools,
            model_name=info.model,
        )

    @property
    def prompt(self) -> ChatPromptTemplate:
        """The probe's template, to pass as an engine's `text_qa_template`."""
        turns = self.scorer.info.template.messages
        texts = [(turn.role, turn.rewritten("{context_str}", "{query_str}", escape=False)) for turn in turns]
        return ChatPromptTemplate([ChatMessage(role=role, content=text) for role, text in texts])

    @llm_chat_callback()
    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return self._reply(messages, kwargs)

    @llm_chat_callback()
    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> Generator[ChatResponse, None, None]:
        return self._stream(*self._generation(messages, kwargs))

    @llm_completion_callback()
    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return _completion(self._reply(_asking(prompt), kwargs))

    @llm_completion_callback()
    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> Generator[CompletionResponse, None, None]:
        return (_completion(response) for response in self._stream(*self._generation(_asking(prompt), kwargs)))

    @llm_chat_callback()
    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return await self._areply(messages, kwargs)

    @llm_chat_callback()
    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> AsyncGenerator[ChatResponse, None]:
        return self._astream(*self._generation(messages, kwargs))

    @llm_completion_callback()
    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return _completion(await self._areply(_asking(prompt), kwargs))

    @llm_completion_callback()
    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> AsyncGenerator[CompletionResponse, None]:
        return (_completion(response) async for response in self._astream(*self._generation(_asking(prompt), kwargs)))

    def get_tool_calls_from_response(
        self, response: ChatResponse, error_on_no_tool_call: bool = True, **kwargs: Any
    ) -> list[ToolSelection]:
        calls = [
            ToolSelection(tool_id=block.tool_call_id, tool_name=block.tool_name, tool_kwargs=block.tool_kwargs)
            for block in _calls_in(response.message)
        ]
        if error_on_no_tool_call and not calls:
            raise ValueError("Expected at least one tool call, but got 0 tool calls.")  # as LlamaIndex's own say
        return calls

    def _prepare_chat_with_tools(
        self,
        tools: Sequence[Any],
        user_msg: str | ChatMessage | None = None,
        chat_history: list[ChatMessage] | None = None,
        verbose: bool = False,
        allow_parallel_tool_calls: bool = False,
        tool_required: bool = False,
        **kwargs: Any,
    ) -> dict[str, Any]:
        if kwargs.pop("tool_choice", None) not in (None, "auto", "required"):
            raise FeatureGapError("a local model cannot be made to call a given tool; leave the choice out")
        messages = list(chat_history or [])
        if user_msg:
            messages += _asking(user_msg) if isinstance(user_msg, str) else [user_msg]
        schemas = [tool.metadata.to_openai_tool(skip_length_check=True) for tool in tools]
        return {"messages": messages, "tools": schemas, **kwargs}

    def _reply(self, messages: Sequence[ChatMessage], overrides: dict[str, Any]) -> ChatResponse:
        call, reply = self._generation(messages, overrides)
        return self._response(call, reply or call.reply())

    async def _areply(self, messages: Sequence[ChatMessage], overrides: dict[str, Any]) -> ChatResponse:
        call, reply = self._generation(messages, overrides)
        return self._response(call, reply or await call.areply())

    def _stream(self, call: Generation, reply: Reply | None) -> Generator[ChatResponse, None, None]:
        text = ""
        for event in [reply] if reply else call.stream():
            if _can_be_shown(call, event):
                response = self._response(call, event, text)
                text += response.delta or ""
                yield response

    async def _astream(self, call: Generation, reply: Reply | None) -> AsyncGenerator[ChatResponse, None]:
        text = ""
        if reply:
            yield self._response(call, reply, text)
            return
        async with aclosing(call.astream()) as events:
            async for event in events:
                if _can_be_shown(call, event):
                    response = self._response(call, event, text)
                    text += response.delta or ""
                    yield response

    def _generation(
        self, messages: Sequence[ChatMessage], overrides: dict[str, Any]
    ) -> tuple[Generation, Reply | None]:
        """Return the call, and its reply if the postprocessor has written that already."""
        chat = [_to_chat(message) for message in messages]
        settings = {name: overrides.get(name, getattr(self, name)) for name in Sampling.model_fields}
        sampling = {name: value for name, value in settings.items() if value is not None}
        if offered := _offered.get():
            _offered.set(None)
            (scorer, evidence, draft) = offered
            own = self.scorer.info.template.match(chat)
            is_same = own and (own.question, own.context) == (
                evidence.question.strip(),
                join_passages(evidence.passages),
            )
            if is_same and scorer is self.scorer and Sampling(**sampling) == Sampling():
                return Generation.of(scorer, chat, evidence), Reply(score=draft.model_copy(update={"draft": False}))
        return Generation.of(self.scorer, chat, known_evidence(), tools=overrides.get("tools", []), **sampling), None

    def _response(self, call: Generation, event: str | Reply, before: str | None = None) -> ChatResponse:
        """Return a piece or a reply as LlamaIndex's response. `before` is a stream's text so far."""
        if isinstance(event, str):
            return ChatResponse(message=ChatMessage(role="assistant", content=f"{before}{event}"), delta=event)
        extra = call.metadata(event) | {"model_name": self.scorer.info.model}
        text = event.score.answer
        message = ChatMessage(role="assistant", content=text)
        if event.reasoning:
            message.blocks.insert(0, ThinkingBlock(content=event.reasoning))
        for tool_call in event.tool_calls:
            fields = {"tool_name": tool_call["name"], "tool_kwargs": tool_call["arguments"]}
            message.blocks.append(ToolCallBlock(tool_call_id=uuid.uuid4().hex[:9], **fields))  # Mistral wants nine
        return ChatResponse(
            message=message, delta=None if before is None else text[len(before) :], additional_kwargs=extra
        )


def _can_be_shown(call: Generation, event: str | Reply) -> bool:
    """Tell whether to pass the event on. With tools, a piece of text may turn out to be a call."""
    return isinstance(event, Reply) or not call.options.get("tools")


def _calls_in(message: ChatMessage) -> list[ToolCallBlock]:
    return [block for block in message.blocks if isinstance(block, ToolCallBlock)]


def _to_chat(message: ChatMessage) -> dict[str, Any]:
    chat: dict[str, Any] = {"role": message.role.value, "content": message.content or ""}
    for block in _calls_in(message):
        function = {"name": block.tool_name, "arguments": parsed(block.tool_kwargs)}
        chat.setdefault("tool_calls", []).append({"type": "function", "id": block.tool_call_id, "function": function})
    if message.role == "tool":
        chat["tool_call_id"] = message.additional_kwargs.get("tool_call_id")
    return chat


def _asking(prompt: str) -> list[ChatMessage]:
    return [ChatMessage(role="user", content=prompt)]


def _completion(response: ChatResponse) -> CompletionResponse:
    text = response.message.content or ""
    return CompletionResponse(text=text, delta=response.delta, additional_kwargs=response.additional_kwargs)
