"""The scorer's model as a LlamaIndex LLM."""

from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

from llama_index.core.base.llms.types import ThinkingBlock
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.prompts import ChatPromptTemplate
from pydantic import Field

from featuregap_rag import Score, Scorer
from featuregap_rag.backends.protocol import Reply
from featuregap_rag.sampling import Sampling
from featuregap_rag.text.passages import join_passages

from ..generation import Generation
from ..grounds import Grounds
from .watch import LOCAL_CLASS, known_grounds

_offered: ContextVar[tuple[Scorer, Grounds, Score] | None] = ContextVar("featuregap_draft", default=None)


def offer(scorer: Scorer, grounds: Grounds, draft: Score) -> None:
    """The next call in this thread or task takes the draft, if it would only write the same again."""
    _offered.set((scorer, grounds, draft) if draft.answer and draft.status != "error" else None)


class FeatureGapLLM(LLM):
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
        return LLMMetadata(context_window=info.window, num_output=length, is_chat_model=True, model_name=info.model)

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
        return (_completion(each) for each in self._stream(*self._generation(_asking(prompt), kwargs)))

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
        return (_completion(each) async for each in self._astream(*self._generation(_asking(prompt), kwargs)))

    def _reply(self, messages: Sequence[ChatMessage], overrides: dict[str, Any]) -> ChatResponse:
        call, reply = self._generation(messages, overrides)
        return self._response(call, reply or call.reply())

    async def _areply(self, messages: Sequence[ChatMessage], overrides: dict[str, Any]) -> ChatResponse:
        call, reply = self._generation(messages, overrides)
        return self._response(call, reply or await call.areply())

    def _stream(self, call: Generation, reply: Reply | None) -> Generator[ChatResponse, None, None]:
        text = ""
        for event in [reply] if reply else call.stream():
            yield (response := self._response(call, event, text))
            text += response.delta or ""

    async def _astream(self, call: Generation, reply: Reply | None) -> AsyncGenerator[ChatResponse, None]:
        text = ""
        if reply:
            yield self._response(call, reply, text)
            return
        async with aclosing(call.astream()) as events:
            async for event in events:
                yield (response := self._response(call, event, text))
                text += response.delta or ""

    def _generation(
        self, messages: Sequence[ChatMessage], overrides: dict[str, Any]
    ) -> tuple[Generation, Reply | None]:
        """With its reply, if the postprocessor has written that already."""
        chat = [{"role": message.role.value, "content": message.content or ""} for message in messages]
        settings = {name: overrides.get(name, getattr(self, name)) for name in Sampling.model_fields}
        sampling = {name: value for name, value in settings.items() if value is not None}
        if offered := _offered.get():
            _offered.set(None)
            (scorer, grounds, draft), own = offered, self.scorer.info.template.match(chat)
            is_same = own and (own.question, own.context) == (grounds.question.strip(), join_passages(grounds.passages))
            if is_same and scorer is self.scorer and Sampling(**sampling) == Sampling():
                return Generation.of(scorer, chat, grounds), Reply(score=draft.model_copy(update={"draft": False}))
        return Generation.of(self.scorer, chat, known_grounds(), **sampling), None

    def _response(self, call: Generation, event: str | Reply, before: str | None = None) -> ChatResponse:
        """`before` is a stream's text so far."""
        if isinstance(event, str):
            return ChatResponse(message=ChatMessage(role="assistant", content=f"{before}{event}"), delta=event)
        extra, text = call.metadata(event) | {"model_name": self.scorer.info.model}, event.score.answer
        message = ChatMessage(role="assistant", content=text)
        if event.reasoning:
            message.blocks.insert(0, ThinkingBlock(content=event.reasoning))
        return ChatResponse(
            message=message, delta=None if before is None else text[len(before) :], additional_kwargs=extra
        )


def _asking(prompt: str) -> list[ChatMessage]:
    return [ChatMessage(role="user", content=prompt)]


def _completion(response: ChatResponse) -> CompletionResponse:
    text = response.message.content or ""
    return CompletionResponse(text=text, delta=response.delta, additional_kwargs=response.additional_kwargs)
