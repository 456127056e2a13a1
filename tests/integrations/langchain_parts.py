"""Stand-ins for an app's own retriever and hosted model, on LangChain's real base classes."""

import json
import re
from collections.abc import Callable

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough

PROMPT = ChatPromptTemplate.from_template("Notes:\n{context}\n\nPlease tell me: {question}")
USAGE = {"input_tokens": 3, "output_tokens": 2, "total_tokens": 5}


class Search(BaseRetriever):
    find: Callable = lambda query: [f"The fact about {query} is in {{braces}}."]

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(text) for text in self.find(query)]


class Hosted(BaseChatModel):
    """`reply(messages)` gives text or a message."""

    reply: Callable = lambda messages: f"In 1998, {messages[-1].text.rpartition(': ')[2]} sank."

    @property
    def _llm_type(self):
        return "hosted"

    def bind_tools(self, tools, **_):
        return self

    def _message(self, messages):
        reply = self.reply(messages)
        return AIMessage(reply, usage_metadata=USAGE) if isinstance(reply, str) else reply

    def _generate(self, messages, stop=None, run_manager=None, **_):
        return ChatResult(generations=[ChatGeneration(message=self._message(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **_):
        message = self._message(messages)
        for index, block in enumerate([] if isinstance(message.content, str) else message.content):
            words = re.findall(r"\s*\S+", block.get("text", ""))
            yield ChatGenerationChunk(
                message=AIMessageChunk([block | {"index": index} | ({"text": ""} if words else {})])
            )
            for word in words:
                yield ChatGenerationChunk(message=AIMessageChunk([{"type": "text", "text": word, "index": index}]))
        for word in re.findall(r"\s*\S+", message.content if isinstance(message.content, str) else ""):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        calls = [{**call, "args": json.dumps(call["args"]), "type": "tool_call_chunk"} for call in message.tool_calls]
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls, usage_metadata=USAGE))


def joined(documents):
    return "\n\n".join(document.page_content for document in documents)


def rag(retriever=None, model=None, prompt=PROMPT):
    return (
        {"context": (retriever or Search()) | joined, "question": RunnablePassthrough()} | prompt | (model or Hosted())
    )


def search_first(answer):
    """An agent's model: it calls the tool `search`, and then gives `answer(the tool's result)`."""

    def reply(messages):
        if messages[-1].type == "tool":
            return answer(messages[-1].text)
        return AIMessage("", tool_calls=[{"name": "search", "args": {"query": "keywords"}, "id": f"c{len(messages)}"}])

    return Hosted(reply=reply)
