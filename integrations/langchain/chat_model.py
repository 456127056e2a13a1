"""The scorer's model as a LangChain chat model."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any

from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.backends.protocol import Reply

from ..generation import Generation
from .calls import PROVIDER
from .messages import new_tool_call, to_chat
from .streams import last_chunk
from .tracker import Tracker

_SETTINGS = ("max_tokens", "temperature", "top_p", "top_k", "seed")


class ChatFeatureGap(BaseChatModel):
    """The scorer's model as a chat model. Its messages carry a score, which `get_score` reads.

    That comes from the same pass wherever a question and passages are found in the prompt. A model that fails raises.
    """

    scorer: Scorer = Field(exclude=True)
    max_tokens: int | None = None  # by default, as many as the probe was fitted with
    max_thinking_tokens: int | None = None  # a reasoning model's, on top of those
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int | None = None
    seed: int | None = None
    stop: list[str] | None = None

    @property
    def prompt(self) -> ChatPromptTemplate:
        """The probe's template, with the variables `context` and `question`."""
        turns = self.scorer.info.template.messages
        return ChatPromptTemplate(
            [(turn.role, turn.rewritten("{context}", "{question}", escape=True)) for turn in turns]
        )

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable | BaseTool],
        *,
        tool_choice: str | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Needs a chat template with a place for tools. The model cannot be made to call a given one."""
        if tools and not self.scorer.info.supports_tools:
            raise NotImplementedError(f"the chat template of {self.scorer.info.model} has no place for tools")
        if tool_choice not in (None, "auto", "any", "none"):
            raise FeatureGapError("a local model cannot be made to call a given tool; leave tool_choice out")
        schemas = [] if tool_choice == "none" else [convert_to_openai_tool(tool) for tool in tools]
        return self.bind(tools=schemas, **kwargs)

    @property
    def _llm_type(self) -> str:
        return "featuregap"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        info = self.scorer.info  # a cached message holds its score, so the probe belongs in the cache's key
        return {"model_name": info.model, "probe_id": info.probes["self"].probe_id, **self._sampling(None, {})}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        params = super()._get_ls_params(stop=stop or self.stop, **kwargs)
        return {**params, "ls_provider": PROVIDER, "ls_model_name": kwargs.get("model", self.scorer.info.model)}

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        call = self._generation(messages, stop, run_manager, kwargs)
        return self._result(call, call.reply())

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        call = self._generation(messages, stop, run_manager, kwargs)
        return self._result(call, await call.areply())

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        call = self._generation(messages, stop, run_manager, kwargs)
        pieces: list[str] = []
        for event in call.stream():
            yield from self._chunks(call, event, pieces)

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        call = self._generation(messages, stop, run_manager, kwargs)
        pieces: list[str] = []
        async with aclosing(call.astream()) as events:
            async for event in events:
                for chunk in self._chunks(call, event, pieces):
                    yield chunk

    def _generation(
        self, messages: list[BaseMessage], stop: list[str] | None, run_manager: Any, kwargs: dict[str, Any]
    ) -> Generation:
        """Return the call, with the passages that a callback or a guard above it knows.

        `stream` passes no manager, but a config is set.
        """
        callbacks: Any = run_manager or ensure_config()["callbacks"] or ()
        trackers = [handler for handler in getattr(callbacks, "handlers", callbacks) if isinstance(handler, Tracker)]
        known = next(filter(None, (tracker.evidence_of(messages) for tracker in trackers)), None)
        chat = [to_chat(message) for message in messages]
        tools = kwargs.get("tools", [])
        return Generation.of(self.scorer, chat, known, tools=tools, **self._sampling(stop, kwargs))

    def _result(self, call: Generation, reply: Reply) -> ChatResult:
        calls = [new_tool_call(tool["name"], tool["arguments"]) for tool in reply.tool_calls]
        message = AIMessage(reply.score.answer, tool_calls=calls, **self._fields(call, reply))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _chunks(self, call: Generation, event: str | Reply, pieces: list[str]) -> Iterator[ChatGenerationChunk]:
        if isinstance(event, Reply):
            message = self._result(call, event).generations[0].message
            yield ChatGenerationChunk(message=last_chunk(message, event.score.answer[len("".join(pieces)) :]))
        elif not call.options["tools"]:  # with tools, text may turn out to be a call
            pieces.append(event)
            yield ChatGenerationChunk(message=AIMessageChunk(content=event))

    def _sampling(self, stop: list[str] | None, overrides: dict[str, Any]) -> dict[str, Any]:
        settings = {name: overrides.get(name, getattr(self, name)) for name in _SETTINGS}
        thinking = overrides.get("max_thinking_tokens", self.max_thinking_tokens)
        if thinking is not None:
            settings["max_thinking_tokens"] = thinking
        return {"max_new_tokens": settings.pop("max_tokens"), "stop": stop or self.stop or [], **settings}

    def _fields(self, call: Generation, reply: Reply) -> dict[str, Any]:
        read = reply.input_tokens
        written = reply.output_tokens
        return {
            "additional_kwargs": {"reasoning_content": reply.reasoning} if reply.reasoning else {},
            "response_metadata": call.metadata(reply) | {"model_name": self.scorer.info.model},
            "usage_metadata": UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written),
        }
