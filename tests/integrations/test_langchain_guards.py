import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.embeddings import FakeEmbeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.tools import create_retriever_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from featuregap_rag import FeatureGapError, Policy
from featuregap_rag.integrations.langchain import ChatFeatureGap, FeatureGapMiddleware, get_score, guard
from tests.integrations.langchain_parts import PROMPT, Hosted, Search, search_first
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG, counting_passes, prompt_passes

POOR = Search(find=lambda _: [DISTRACTOR])
ASKED = {"messages": [("user", QUESTION)]}
THREAD = {"configurable": {"thread_id": "1"}}
ABSTENTION = Policy().abstain_message


def answer_from(text):
    return RIGHT if PASSAGE in text else WRONG


def better(_question, _attempt):
    return [Document(PASSAGE)]


def guarded_chain(scorer, **options):
    chain = PROMPT | Hosted(reply=lambda messages: answer_from(messages[-1].text))
    guarded = guard(chain, scorer=scorer, retriever=POOR, **options)
    node = (lambda state: state["messages"][-1].text) | guarded | (lambda message: {"messages": [message]})
    return StateGraph(MessagesState).add_node("rag", node).add_edge(START, "rag").compile(InMemorySaver())


def guarded_agent(scorer, **options):
    tool, middleware = create_retriever_tool(POOR, "search", "Searches."), FeatureGapMiddleware(scorer, **options)
    return create_agent(search_first(answer_from), [tool], middleware=[middleware], checkpointer=InMemorySaver())


async def drain(stream):
    return [each async for each in stream]


@pytest.mark.parametrize("build", [guarded_chain, guarded_agent])
@pytest.mark.parametrize(("retrieve", "shown"), [(None, ABSTENTION), (better, RIGHT)], ids=["abstain", "retry"])
@pytest.mark.parametrize(
    "call",
    [
        lambda app: app.invoke(ASKED, THREAD),
        lambda app: list(app.stream(ASKED, THREAD, stream_mode=["messages", "updates", "debug"], subgraphs=True)),
        lambda app: asyncio.run(drain(app.astream_events(ASKED, THREAD, version="v2"))),
    ],
    ids=["invoke", "stream", "events"],
)
def test_a_rejected_draft_reaches_no_stream_history_or_checkpoint(literal, build, retrieve, shown, call):
    seen = []
    app = build(literal, retrieve=retrieve, on_score=seen.append)
    output, state = repr(call(app)), app.get_state(THREAD).values
    assert "Viking" not in output + repr(list(app.get_state_history(THREAD)))
    assert seen[0].answer == WRONG
    last = state["messages"][-1]
    assert last.text == shown
    assert shown[-20:] in output
    assert get_score(state).accepted == (shown == RIGHT)
    assert len(last.response_metadata["featuregap"]["outcome"]["attempts"]) == len(seen) == (2 if retrieve else 1)
    assert last.usage_metadata["total_tokens"] == 5 * len(seen)


@pytest.mark.parametrize("build", [guarded_chain, guarded_agent])
def test_the_retry_budget_holds(tiny_scorer, build):
    seen = []
    options = {"policy": Policy(threshold=0, max_retries=3), "retrieve": lambda _, attempt: [f"Passage {attempt}."]}
    assert build(tiny_scorer, on_score=seen.append, **options).invoke(ASKED, THREAD)["messages"][-1].text == ABSTENTION
    assert len(seen) == 4


@pytest.mark.parametrize("build", [guarded_chain, guarded_agent])
def test_a_fault_in_scoring_is_never_accepted(broken_scorer, build):
    state = build(broken_scorer, policy=Policy(threshold=1)).invoke(ASKED, THREAD)
    assert state["messages"][-1].text == ABSTENTION
    assert get_score(state).status == "error"


def test_a_guarded_local_model_makes_one_pass(scorer):
    model = ChatFeatureGap(scorer=scorer)
    with counting_passes(scorer) as passes:
        message = guard(model.prompt | model, scorer=scorer).invoke({"question": QUESTION, "context": [PASSAGE]})
    assert prompt_passes(passes) == 1
    assert get_score(message) == scorer.answer(QUESTION, PASSAGE)


def test_a_chain_that_returns_text_can_be_guarded_in_a_batch(literal):
    chain = PROMPT | Hosted(reply=lambda messages: answer_from(messages[-1].text)) | StrOutputParser()
    inputs = [{"question": QUESTION, "context": text} for text in (PASSAGE, DISTRACTOR)]
    assert [each.text for each in guard(chain, scorer=literal).batch(inputs)] == [RIGHT, ABSTENTION]


def test_a_store_in_the_retrievers_place_is_named(tiny_scorer):
    with pytest.raises(FeatureGapError, match="as_retriever"):
        guard(PROMPT | Hosted(), scorer=tiny_scorer, retriever=InMemoryVectorStore(FakeEmbeddings(size=2)))
