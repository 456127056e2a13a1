"""The scorer's model as a LlamaIndex LLM."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterator, Sequence
from typing import Any

from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.prompts import ChatPromptTemplate
from pydantic import Field

from featuregap_rag import Scorer
from featuregap_rag.backends.protocol import Reply
from featuregap_rag.sampling import Sampling
from featuregap_rag.scorer import off_the_loop

from ..generation import reply_metadata
from .recent import prompt_key, recall, remember


class FeatureGapLLM(LLM):
    """Its replies carry a score, from the same pass where the prompt is the probe's template (see `prompt`)."""

    scorer: Scorer = Field(exclude=True)
    max_new_tokens: int | None = None
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()

    @classmethod
    def class_name(cls) -> str:
        return "FeatureGapLLM"

    @property
    def metadata(self) -> LLMMetadata:
        info = self.scorer.info
        length = self.max_new_tokens or info.max_new_tokens
        return LLMMetadata(context_window=info.window, num_output=length, is_chat_model=True, model_name=info.model)

    @property
    def prompt(self) -> ChatPromptTemplate:
        """The probe's template, to pass as an engine's `text_qa_template`."""
        turns = self.scorer.info.template.messages
        texts = [(turn.role, turn.rewritten("{context_str}", "{query_str}", escape=False)) for turn in turns]
        return ChatPromptTemplate([ChatMessage(role=role, content=text) for role, text in texts])

    @llm_chat_callback()
    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return next(self._responses(messages, kwargs, stream=False))

    @llm_chat_callback()
    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> Generator[ChatResponse, None, None]:
        return self._responses(messages, kwargs, stream=True)

    @llm_completion_callback()
    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return next(self._completions(prompt, kwargs, stream=False))

    @llm_completion_callback()
    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> Generator[CompletionResponse, None, None]:
        return self._completions(prompt, kwargs, stream=True)

    @llm_chat_callback()
    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return await asyncio.to_thread(next, self._responses(messages, kwargs, stream=False))

    @llm_chat_callback()
    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> AsyncGenerator[ChatResponse, None]:
        return off_the_loop(self._responses(messages, kwargs, stream=True))

    @llm_completion_callback()
    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return await asyncio.to_thread(next, self._completions(prompt, kwargs, stream=False))

    @llm_completion_callback()
    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> AsyncGenerator[CompletionResponse, None]:
        return off_the_loop(self._completions(prompt, kwargs, stream=True))

    def _completions(
        self, prompt: str, overrides: dict[str, Any], stream: bool
    ) -> Generator[CompletionResponse, None, None]:
        for each in self._responses([ChatMessage(role="user", content=prompt)], overrides, stream):
            text = each.message.content or ""
            yield CompletionResponse(text=text, delta=each.delta, additional_kwargs=each.additional_kwargs)

    def _responses(
        self, messages: Sequence[ChatMessage], overrides: dict[str, Any], stream: bool
    ) -> Generator[ChatResponse, None, None]:
        text = ""
        for event in self._events(messages, overrides, stream):
            delta = event if isinstance(event, str) else event.score.answer[len(text) :]
            text += delta
            extra = {} if isinstance(event, str) else reply_metadata(event)
            message = ChatMessage(role="assistant", content=text)
            yield ChatResponse(message=message, delta=delta if stream else None, additional_kwargs=extra)

    def _events(
        self, messages: Sequence[ChatMessage], overrides: dict[str, Any], stream: bool
    ) -> Iterator[str | Reply]:
        chat = [{"role": message.role.value, "content": message.content or ""} for message in messages]
        sampling = {name: overrides.get(name, getattr(self, name)) for name in Sampling.model_fields}
        prompt = self.scorer.info.template.match(chat)
        key = prompt_key(prompt.question, prompt.context) if prompt else None
        drafts = [each.score for each in recall(self.scorer) if each.score.draft and each.prompt == key]
        events: Iterator[str | Reply]
        if drafts and Sampling(**sampling) == Sampling():  # the postprocessor has written this very answer
            events = iter([Reply(score=drafts[0].model_copy(update={"draft": False}))])
        else:
            events = self.scorer.stream_chat(chat, **sampling) if stream else iter([self.scorer.chat(chat, **sampling)])
        for event in events:
            if isinstance(event, Reply):
                remember(self.scorer, key, event.score)
            yield event
