"""A Runnable that shows an answer only once a policy has accepted it."""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import coerce_to_runnable
from langchain_core.vectorstores import VectorStore

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.log import Observers
from featuregap_rag.policy import Retrieve
from featuregap_rag.score import Writer
from featuregap_rag.text.passages import Context, join_passages, passages_of

from .pairing import QUESTION_KEYS
from .scores import final_message, reread, same_pass_score


class _Documents(list[Document]):
    """Documents for a chain that formats them itself, and their text for a prompt that takes them as they are."""

    def __str__(self) -> str:
        return join_passages(self)


def guard(
    chain: Runnable | Callable[..., Any],
    *,
    scorer: Scorer,
    retriever: Runnable | Callable[[str], Any] | None = None,
    policy: Policy | None = None,
    retrieve: Retrieve | None = None,
    on_score: Callable[[Score], Any] | None = None,
    log: str | os.PathLike[str] | None = None,
    writer: Writer = "other",
) -> Runnable[str | Mapping[str, Any], AIMessage]:
    """Wrap `chain`, which answers from `{"question": …, "context": …}`, such as `prompt | model`.

    The result takes a question, or a dictionary with one and whatever else the chain needs. The first passages are the
    input's `context` or come from `retriever`; those of retries come from `retrieve`. Drafts run without callbacks,
    which is what keeps them out of every stream.
    """
    if isinstance(retriever, VectorStore):
        raise FeatureGapError(f"{type(retriever).__name__} is a vector store; pass its .as_retriever()")
    rules, observers, answerer = policy or Policy(), Observers(on_score, log), coerce_to_runnable(chain)
    search = None if retriever is None else coerce_to_runnable(retriever)

    def judge(question: str, context: Context, output: Any, drafts: list[AIMessage]) -> Score:
        if not isinstance(output, str | AIMessage):
            raise FeatureGapError(f"a guarded chain must return text or a message, not {type(output).__name__}")
        drafts.append(AIMessage(str(output)) if isinstance(output, str) else output)
        own = same_pass_score(scorer, drafts[-1])
        score, wrote = (own, "self") if own else reread(scorer, question, context, drafts[-1], writer)
        observers.tell(question, context, score.with_threshold(rules.threshold), wrote)  # type: ignore[arg-type]
        return score

    def run(given: Any, config: RunnableConfig) -> AIMessage:
        inputs, question = _read_input(given, can_search=search is not None)
        drafts: list[AIMessage] = []

        def answer(question: str, context: Context) -> Score:
            output = answerer.invoke({**inputs, "context": _documents(context)}, {**config, "callbacks": []})
            return judge(question, context, output, drafts)

        context = inputs["context"] if search is None or "context" in inputs else search.invoke(question, config)
        return final_message(rules.run(answer, question, context, retrieve), drafts)

    async def arun(given: Any, config: RunnableConfig) -> AIMessage:
        inputs, question = _read_input(given, can_search=search is not None)
        drafts: list[AIMessage] = []

        async def answer(question: str, context: Context) -> Score:
            output = await answerer.ainvoke({**inputs, "context": _documents(context)}, {**config, "callbacks": []})
            return await asyncio.to_thread(judge, question, context, output, drafts)

        context = inputs["context"] if search is None or "context" in inputs else await search.ainvoke(question, config)
        return final_message(await rules.arun(answer, question, context, retrieve), drafts)

    return RunnableLambda(run, arun, name="featuregap_guard")


def _read_input(given: Any, can_search: bool) -> tuple[dict[str, Any], str]:
    inputs = dict(given) if isinstance(given, Mapping) else dict.fromkeys(("question", "input"), given)
    question = next((inputs[key] for key in QUESTION_KEYS if isinstance(inputs.get(key), str)), None)
    if question is None:
        raise FeatureGapError(f"guard takes a question, or a dictionary with text under one of {QUESTION_KEYS}")
    if not (can_search or "context" in inputs):
        raise FeatureGapError("guard needs a `retriever`, or a `context` in its input")
    return {"question": question, **inputs}, question


def _documents(context: Context) -> _Documents:
    if isinstance(context, list) and all(isinstance(each, Document) for each in context):
        return _Documents(context)
    return _Documents(Document(text) for text in passages_of(context))
