"""What the examples share: a handbook, two questions, and each framework's own vector store."""

import os
from itertools import cycle
from pathlib import Path
from typing import Any

MODEL = os.environ.get("EXAMPLE_MODEL", "ibm-granite/granite-4.0-350m")
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGES = Path(__file__).with_name("handbook.txt").read_text(encoding="utf-8").splitlines()
QUESTIONS = ["When was the Curlew built?", "Who designed the lighthouse?"]  # the handbook answers only the first

# What a hosted model might reply, in a right version and in one that takes a number from the wrong boat.
HOSTED_QUESTION = "How many passengers does the Avocet carry?"
HOSTED_REPLIES = [
    f"Hi, thanks for asking! Here is what I found:\n\n- The Avocet carries **{count} passengers** [1].\n"
    "- It is an electric boat [1].\n\nLet me know if you need anything else!"
    for count in (220, 140)
]


def langchain_store() -> Any:
    """Return a LangChain vector store of the handbook."""
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_huggingface import HuggingFaceEmbeddings

    return InMemoryVectorStore.from_texts(PASSAGES, HuggingFaceEmbeddings(model_name=EMBEDDER))


def llama_index() -> Any:
    """Return a LlamaIndex index of the handbook."""
    from llama_index.core import VectorStoreIndex
    from llama_index.core.schema import TextNode
    from llama_index.embeddings.huggingface import HuggingFaceEmbedding

    return VectorStoreIndex([TextNode(text=text) for text in PASSAGES], embed_model=HuggingFaceEmbedding(EMBEDDER))


def scripted_llm(replies: list[str]) -> Any:
    """Return a LlamaIndex model that gives these replies in turn."""
    from llama_index.core.llms import CompletionResponse, MockLLM

    turns = cycle(replies)

    class Scripted(MockLLM):
        def complete(self, prompt: str, formatted: bool = False, **_: Any) -> CompletionResponse:
            return CompletionResponse(text=next(turns))

    return Scripted()
