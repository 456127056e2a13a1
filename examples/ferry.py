"""What the examples share: a handbook, two questions, and each framework's own vector store."""

import os
from pathlib import Path
from typing import Any

MODEL = os.environ.get("EXAMPLE_MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGES = Path(__file__).with_name("handbook.txt").read_text(encoding="utf-8").splitlines()
QUESTIONS = ["When was the Curlew built?", "Who designed the lighthouse?"]  # the handbook answers only the first


def langchain_store() -> Any:
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_huggingface import HuggingFaceEmbeddings

    return InMemoryVectorStore.from_texts(PASSAGES, HuggingFaceEmbeddings(model_name=EMBEDDER))


def llama_index() -> Any:
    from llama_index.core import VectorStoreIndex
    from llama_index.core.schema import TextNode
    from llama_index.embeddings.huggingface import HuggingFaceEmbedding

    return VectorStoreIndex([TextNode(text=text) for text in PASSAGES], embed_model=HuggingFaceEmbedding(EMBEDDER))
