"""The scorer's model as a LangChain chat model."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.backends.protocol import Reply

from ..generation import reply_metadata
from .messages import split_tool_calls, to_chat

_SETTINGS = ("max_tokens", "temperature", "top_p", "top_k", "seed")


class ChatFeatureGap(BaseChatModel):
    """Its messages carry a score, from the same pass where the prompt is the probe's template (see `prompt`)."""

    scorer: Scorer = Field(exclude=True)
    max_tokens: int | None = None
    temperature: float = 0.0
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
        return {**params, "ls_provider": "featuregap", "ls_model_name": kwargs.get("model", self.scorer.info.model)}

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        tools = kwargs.get("tools", [])
        reply = self.scorer.chat([to_chat(each) for each in messages], tools=tools, **self._sampling(stop, kwargs))
        text, calls = split_tool_calls(reply.score.answer, {tool["function"]["name"] for tool in tools})
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls, **self._fields(reply)))]
        )

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        tools = kwargs.get("tools", [])
        chat = [to_chat(each) for each in messages]
        for event in self.scorer.stream_chat(chat, tools=tools, **self._sampling(stop, kwargs)):
            if isinstance(event, Reply):  # the score goes on this chunk alone, since merging chunks adds numbers up
                text, calls = split_tool_calls(event.score.answer, {tool["function"]["name"] for tool in tools})
                chunks = [
                    tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
                    for index, call in enumerate(calls)
                ]
                fields = self._fields(event) | {"tool_call_chunks": chunks, "chunk_position": "last"}
                yield ChatGenerationChunk(message=AIMessageChunk(content=text if tools else "", **fields))
            elif not tools:  # with tools, text may turn out to be a call
                yield ChatGenerationChunk(message=AIMessageChunk(content=event))

    def _sampling(self, stop: list[str] | None, overrides: dict[str, Any]) -> dict[str, Any]:
        settings = {name: overrides.get(name, getattr(self, name)) for name in _SETTINGS}
        return {"max_new_tokens": settings.pop("max_tokens"), "stop": stop or self.stop or [], **settings}

    def _fields(self, reply: Reply) -> dict[str, Any]:
        read, written = reply.input_tokens, reply.output_tokens
        return {
            "response_metadata": reply_metadata(reply) | {"model_name": self.scorer.info.model},
            "usage_metadata": UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written),
        }
