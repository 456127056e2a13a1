import asyncio
import uuid
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from featuregap_rag import FeatureGapError
from featuregap_rag.integrations.langchain import ChatFeatureGap, FeatureGapCallback, get_score
from tests.integrations.langchain_parts import PROMPT, Hosted, Search, joined, rag, search_first
from tests.support import PASSAGE, QUESTION, counting_passes, prompt_passes, read_lines

TOPICS = [f"topic{number}" for number in range(16)]


@pytest.fixture
def config(literal, log):
    return {"callbacks": [FeatureGapCallback(literal, log=log)]}


def pairs(log):
    return sorted((row["question"], row["context"], row["answer"], row["score"]["status"]) for row in read_lines(log))


def expected(*topics):
    return sorted((topic, Search().find(topic), f"In 1998, {topic} sank.", "scored") for topic in topics)


async def drain(stream):
    return [each async for each in stream]


async def gather(calls):
    return await asyncio.gather(*calls)


@pytest.mark.parametrize(
    "call",
    [
        lambda chain, config: [chain.invoke(topic, config) for topic in TOPICS],
        lambda chain, config: chain.batch(TOPICS, config | {"max_concurrency": 16}),
        lambda chain, config: [list(chain.stream(topic, config)) for topic in TOPICS],
        lambda chain, config: chain.map().invoke(TOPICS, config),
        lambda chain, config: asyncio.run(gather(chain.ainvoke(topic, config) for topic in TOPICS)),
        lambda chain, config: asyncio.run(chain.abatch(TOPICS, config)),
        lambda chain, config: asyncio.run(gather(drain(chain.astream(topic, config)) for topic in TOPICS)),
        lambda chain, config: asyncio.run(chain.map().ainvoke(TOPICS, config)),
        lambda chain, config: (RunnableLambda(str) | chain.with_config(config)).batch(TOPICS),
    ],
    ids=["invoke", "batch", "stream", "map", "ainvoke", "abatch", "astream", "amap", "bound to a sub-chain"],
)
def test_sixteen_runs_on_one_handler_never_mix(call, config, log):
    call(rag() | StrOutputParser(), config)
    config["callbacks"][0].flush()
    assert pairs(log) == expected(*TOPICS)


def test_the_score_is_the_scorers_and_is_kept_by_run_in_a_bounded_store(tiny_scorer):
    seen, runs = [], [uuid.uuid4() for _ in range(3)]
    handler = FeatureGapCallback(tiny_scorer, on_score=seen.append, max_runs=2)
    for run in runs:
        rag().invoke("boats", {"callbacks": [handler], "run_id": run})
    direct = tiny_scorer.score("boats", Search().find("boats"), "In 1998, boats sank.")
    assert handler.get_score(runs[2]) == seen[2] == direct.model_copy(update={"run_id": str(runs[2])})
    with pytest.raises(FeatureGapError, match="not among the last 2"):
        handler.get_score(runs[0])
    paused = [rag().stream("boats", {"callbacks": [handler]}) for _ in range(40)]
    assert all(next(stream) for stream in paused)
    assert len(handler._open) <= 32


def test_a_fallback_and_a_completion_model(config, log):
    failing = Hosted(reply=lambda _: 1 / 0)
    rag(model=failing.with_fallbacks([Hosted()])).invoke("one", config)
    rag(Search(find=lambda _: ["Lost."]), failing).with_fallbacks([rag()]).invoke("two", config)
    rag(model=FakeListLLM(responses=["In 1998, three sank."])).invoke("three", config)
    assert pairs(log) == expected("one", "two", "three")


def test_what_an_outer_retriever_discards_does_not_count(config, log):
    class Reranker(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            inner = {"callbacks": run_manager.get_child()}
            Hosted().invoke("Rank these", inner)
            return Search(find=lambda query: ["Notes", *Search().find(query)]).invoke(query, inner)[1:]

    rag(Reranker()).invoke("one", config)
    assert pairs(log) == expected("one")


def test_a_question_rewritten_from_the_history_is_no_answer(config, log):
    history = [MessagesPlaceholder("chat_history")]
    rewrite = ChatPromptTemplate([*history, ("human", "{input}")]) | Hosted(reply=lambda _: "the Curlew's age")
    answer = ChatPromptTemplate([("system", "{context}"), *history, ("human", "{input}")]) | Hosted(
        reply=lambda _: "28."
    )
    chain = RunnablePassthrough.assign(context=rewrite | StrOutputParser() | Search() | joined) | answer
    chain.invoke({"input": "And its age?", "chat_history": [HumanMessage("Name a boat"), AIMessage("Curlew")]}, config)
    assert pairs(log) == [("the Curlew's age", Search().find("the Curlew's age"), "28.", "scored")]


class State(TypedDict, total=False):
    question: str
    context: str
    answer: str


def graph(**options):
    builder = StateGraph(State).add_sequence(
        [
            ("retrieve", lambda state: {"context": joined(Search().invoke(state["question"]))}),
            ("generate", lambda state: {"answer": (PROMPT | Hosted()).invoke(state).text}),
        ]
    )
    return builder.add_edge(START, "retrieve").compile(**options)


def test_a_graph(config, log):
    graph().batch([{"question": topic} for topic in TOPICS[:4]], config)
    assert pairs(log) == expected(*TOPICS[:4])


def test_a_resumed_graph_is_scored_on_what_its_prompt_marks_as_context(config, log):
    paused = graph(checkpointer=InMemorySaver(), interrupt_before=["generate"])
    config |= {"configurable": {"thread_id": "1"}}
    paused.invoke({"question": "one"}, config)
    paused.invoke(None, config)
    assert pairs(log) == expected("one")


def test_an_agent_is_scored_on_the_tool_results_of_every_turn(config, log):
    results = iter([["First."], ["Second.", "Third."]])
    tool = create_retriever_tool(Search(find=lambda _: next(results)), "search", "Searches.")
    agent = create_agent(search_first(lambda _: "Found."), [tool], checkpointer=InMemorySaver())
    for question in ("one", "two"):
        agent.invoke({"messages": [("user", question)]}, config | {"configurable": {"thread_id": "1"}})
    assert [row["context"] for row in read_lines(log)] == [["First."], ["First.", "Second.", "Third."]]


def test_a_context_that_it_cannot_see_can_be_passed(config, log):
    inputs = {"question": "one", "context": Search().find("one")[0]}
    unmarked = ChatPromptTemplate.from_template("{context} Tell me: {question}")
    (unmarked | Hosted()).invoke(inputs, config)
    (unmarked | Hosted()).invoke(inputs, config | {"metadata": {"featuregap_context": [inputs["context"]]}})
    rag(model=Hosted(callbacks=config["callbacks"]), prompt=unmarked).invoke("two")
    rag(model=Hosted().with_config(tags=["featuregap:skip"])).invoke("three", config)
    assert [row["score"]["status"] for row in read_lines(log)] == ["no_context", "scored", "no_context"]
    assert expected("one")[0] in pairs(log)


def test_documents_that_never_reached_the_prompt_do_not_count(config, log):
    rag(prompt=ChatPromptTemplate.from_template("Tell me: {question}")).invoke("one", config)
    assert pairs(log) == [("one", [], "In 1998, one sank.", "no_context")]


def test_it_changes_no_message_and_no_cache(config):
    model = Hosted(cache=InMemoryCache())
    assert not any("featuregap" in rag(model=model).invoke("one", config).response_metadata for _ in range(2))


def test_a_fault_in_scoring_or_in_on_score_crashes_no_app(broken_scorer, log):
    handler = FeatureGapCallback(broken_scorer, on_score=lambda _: 1 / 0, log=log)
    assert rag().invoke("one", {"callbacks": [handler]}).text == "In 1998, one sank."
    (row,) = read_lines(log)
    assert row["score"]["status"] == "error"
    assert "ZeroDivisionError" in row["score"]["detail"]


def test_the_local_models_reading_is_taken_without_a_second_pass(scorer, takes_any_prompt):
    takes_any_prompt(scorer, False)
    seen, model, retriever = [], ChatFeatureGap(scorer=scorer), Search(find=lambda _: [PASSAGE])
    config = {"callbacks": [FeatureGapCallback(scorer, on_score=seen.append)]}
    with counting_passes(scorer) as passes:
        message = rag(retriever, model, model.prompt).invoke(QUESTION, config)
    assert prompt_passes(passes) == 1
    assert seen[0].mode == "same_pass"
    assert seen[0].uncertainty == get_score(message).uncertainty == scorer.answer(QUESTION, PASSAGE).uncertainty
    rag(retriever, model).invoke(QUESTION, config)
    assert (seen[1].status, seen[1].mode) == ("scored", "reread")
    assert "--prompt" in seen[1].detail
