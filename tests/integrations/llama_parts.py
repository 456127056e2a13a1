"""Stand-ins for an app's own retriever and hosted model, on LlamaIndex's real base classes."""

import re
from collections.abc import Callable

from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode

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


class Fixed(BaseRetriever):
    def __init__(self, *texts):
        super().__init__()
        nodes = (TextNode(text=each) if isinstance(each, str) else each for each in texts)
        self.nodes = [NodeWithScore(node=node, score=1.0) for node in nodes]

    def _retrieve(self, query_bundle):
        return self.nodes


def engine(*texts, llm=None, **options):
    return RetrieverQueryEngine.from_args(Fixed(*texts), llm=llm or Hosted(), **options)
