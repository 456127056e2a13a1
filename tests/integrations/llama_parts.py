"""Stand-ins for an app's own retriever and hosted model, on LlamaIndex's real base classes."""

import re
import uuid
from collections.abc import Callable

from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatMessage, ChatResponse, CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.tools import ToolSelection

from tests.support import QUESTION, RIGHT, WRONG


class Hosted(CustomLLM):
    """`reply(prompt)` gives the text, and `raw(text)` the provider's own response or chunk."""

    reply: Callable = lambda prompt: RIGHT if "1998" in prompt else WRONG
    raw: Callable = lambda text: None

    @property
    def metadata(self):
        return LLMMetadata()

    def _text(self, prompt):
        return QUESTION if "standalone question" in prompt.lower() else self.reply(prompt)

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **_):
        return CompletionResponse(text=(text := self._text(prompt)), raw=self.raw(text))

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **_):
        text = self._text(prompt)
        words = re.finditer(r"\s*\S+", text)
        return (CompletionResponse(text=text[: each.end()], delta=each[0], raw=self.raw(each[0])) for each in words)


class Caller(Hosted, FunctionCallingLLM):
    """An agent's model. Each of `replies` is text, or a tool's name and arguments."""

    replies: list

    @property
    def metadata(self):
        return LLMMetadata(is_chat_model=True, is_function_calling_model=True)

    def _next(self):
        reply = self.replies.pop(0)
        if isinstance(reply, str):
            return ChatMessage(role="assistant", content=reply)
        call = ToolCallBlock(tool_call_id=uuid.uuid4().hex, tool_name=reply[0], tool_kwargs=reply[1])
        return ChatMessage(role="assistant", blocks=[call])

    @llm_chat_callback()
    async def achat(self, messages, **_):
        return ChatResponse(message=self._next())

    @llm_chat_callback()
    async def astream_chat(self, messages, **_):
        async def pieces(message):
            for word in re.findall(r"\s*\S+", message.content or "") or [""]:
                yield ChatResponse(message=message, delta=word)

        return pieces(self._next())

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **_):
        return {"messages": chat_history}

    def get_tool_calls_from_response(self, response, **_):
        calls = [block for block in response.message.blocks if isinstance(block, ToolCallBlock)]
        return [ToolSelection(tool_id=c.tool_call_id, tool_name=c.tool_name, tool_kwargs=c.tool_kwargs) for c in calls]


class Fixed(BaseRetriever):
    def __init__(self, *texts):
        super().__init__()
        nodes = (TextNode(text=each) if isinstance(each, str) else each for each in texts)
        self.nodes = [NodeWithScore(node=node, score=1.0) for node in nodes]

    def _retrieve(self, query_bundle):
        return self.nodes


def engine(*texts, llm=None, **options):
    return RetrieverQueryEngine.from_args(Fixed(*texts), llm=llm or Hosted(), **options)
