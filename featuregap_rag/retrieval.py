"""Ready-made values for `retrieve`, the function that a `Policy` asks for new passages."""

from collections.abc import Callable
from typing import Any

from .errors import FeatureGapError
from .policy import Retrieve

__all__ = ["fallback", "more_passages", "rewritten_query"]


def more_passages(store: Any, k: int = 4) -> Retrieve:
    """Ask for `2k` passages on the first retry, `3k` on the second, and so on.

    `store` is a LangChain vector store, a LlamaIndex index, or a function of the question and the count.
    """
    if hasattr(store, "similarity_search"):
        return lambda question, attempt: store.similarity_search(question, k=k * (attempt + 1))
    if hasattr(store, "as_retriever"):
        return lambda question, attempt: store.as_retriever(similarity_top_k=k * (attempt + 1)).retrieve(question)
    if callable(store):
        return lambda question, attempt: store(question, k * (attempt + 1))
    raise FeatureGapError(f"more_passages needs a vector store, an index or a function, not {type(store).__name__}")


def fallback(retriever: Any, *others: Any) -> Retrieve:
    """Ask other retrievers, one a retry, and then the last one again."""
    searches = [as_search(source) for source in (retriever, *others)]
    return lambda question, attempt: searches[min(attempt, len(searches)) - 1](question)


def rewritten_query(retriever: Any, rewrite: Any) -> Retrieve:
    """Search for `rewrite(question)`, a function or a Runnable. The answer is still scored against the original."""
    search = as_search(retriever)
    reword = getattr(rewrite, "invoke", rewrite)

    def retrieve(question: str, _attempt: int) -> Any:
        query = reword(question)
        return search(str(getattr(query, "text", query)))

    return retrieve


def as_search(retriever: Any) -> Callable[[str], Any]:
    """A LlamaIndex retriever, a LangChain retriever or a function, as a function of the question."""
    search = getattr(retriever, "retrieve", None) or getattr(retriever, "invoke", retriever)
    if not callable(search):
        raise FeatureGapError(
            f"a retriever must be LangChain's, LlamaIndex's or a function, not {type(search).__name__}"
        )
    return search
