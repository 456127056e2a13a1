"""What the table of shapes leaves out: marks, clear errors, structured values, and the callback on agents."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, SummarizationMiddleware, TodoListMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver

from featuregap_rag import FeatureGapError, Policy
from featuregap_rag.integrations.langchain import FeatureGapCallback, FeatureGapMiddleware, get_score, guard
from tests.integrations.langchain_parts import PROMPT, rag
from tests.integrations.shapes import NOTES, THREAD, Answer, agent, call, calling, saying, scripted, searching, tool_of
from tests.support import PASSAGE, QUESTION, RIGHT, WRONG, read_lines

ASKED = {"messages": [("user", QUESTION)]}
SEARCH = tool_of("search", lambda query: PASSAGE)


def test_text_beside_a_call_and_a_direct_tools_own_text_are_marked(literal):
    direct = tool_of("search", lambda query: PASSAGE, return_direct=True)
    state = agent(scripted(searching(RIGHT)), {"scorer": literal}, direct).invoke(ASKED, THREAD)
    marks = [get_score(each) for each in (state["messages"][1], state)]
    assert [(each.answer, each.status) for each in marks] == [(RIGHT, "no_context"), (PASSAGE, "no_context")]


def test_text_beside_a_structured_answer_is_not_passed_off_as_scored(literal):
    model = scripted(searching(), calling("Answer", WRONG, answer=RIGHT))
    state = agent(model, {"scorer": literal}, response_format=ToolStrategy(Answer)).invoke(ASKED, THREAD)
    assert state["structured_response"] == Answer(answer=RIGHT)
    assert "Viking" not in repr(state)


def test_an_agent_without_tools_ends_when_its_structured_answer_is_withheld(literal):
    options = {"response_format": ToolStrategy(Answer), "middleware": [FeatureGapMiddleware(literal)]}
    state = create_agent(scripted(calling("Answer", answer=WRONG)), **options).invoke(ASKED)
    assert [each.text for each in state["messages"]] == [QUESTION, Policy().abstain_message]


@pytest.mark.parametrize("named", [["search"], [SEARCH], "search"])
def test_only_the_named_tools_give_evidence(named, literal, backend):
    model, clock = scripted(searching(), calling("clock", zone="UTC"), WRONG), tool_of("clock", lambda zone: "1432")
    agent(model, {"scorer": literal, "retrieval_tools": named}, SEARCH, clock).invoke(ASKED, THREAD)
    assert backend.rereads[0].context == [PASSAGE]


@pytest.mark.parametrize("query", ["Curlew", "Curlew was built in", "built in 1998", QUESTION])
def test_a_passage_that_holds_the_query_stays_whole(query, literal, backend):
    agent(scripted(calling("search", query=query), RIGHT), {"scorer": literal}, SEARCH).invoke(ASKED, THREAD)
    assert backend.rereads[0].context == [PASSAGE]


def test_a_text_with_which_other_middleware_ends_the_agent_counts_as_not_scored(literal):
    app = agent(scripted(searching()), {"scorer": literal}, middleware=[ModelCallLimitMiddleware(run_limit=1)])
    score = get_score(app.invoke(ASKED, THREAD))
    assert score.status == "no_context"
    assert "limit" in score.answer


def test_the_score_of_a_typed_result(literal):
    assert get_score(
        agent(scripted(searching(), RIGHT), {"scorer": literal}).invoke(ASKED, THREAD, version="v2")
    ).accepted


def test_a_structured_value_comes_back_whole_and_field_chooses_what_is_scored(literal):
    value = {"answer": RIGHT, "ticket": "1432"}
    chain = PROMPT | saying(json.dumps(value)) | JsonOutputParser()
    whole, part, missing = (
        guard(chain, scorer=literal, retriever=NOTES, field=field).invoke(QUESTION)
        for field in (None, "answer", "text")
    )
    assert "parsed" not in whole.additional_kwargs
    assert part.additional_kwargs["parsed"] == json.loads(part.text) == value
    assert "no field 'text'" in get_score(missing).detail


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_chain_that_would_keep_a_draft_or_cannot_take_the_input_is_told_what_to_wrap(literal):
    store = InMemoryChatMessageHistory()
    remembers = RunnableWithMessageHistory(PROMPT | saying(WRONG), lambda _: store, input_messages_key="question")
    inner = create_agent(saying(WRONG), checkpointer=InMemorySaver())
    for chain, options, advice in [
        (remembers, {"retriever": NOTES}, "around the guard"),
        (remembers | (lambda message: message), {"retriever": NOTES}, "around the guard"),
        (PROMPT | (lambda prompt: {"messages": prompt.to_messages()}) | inner, {"retriever": NOTES}, "checkpointer"),
        (rag(NOTES), {"retriever": NOTES}, "Wrap only the part that answers"),
        (rag(NOTES), {"retrieve": lambda *_: []}, "needs a `retriever`"),
        (PROMPT | saying(WRONG), {}, "needs a `retriever`"),
    ]:
        with pytest.raises(FeatureGapError, match=advice):
            guard(chain, scorer=literal, **options).invoke(QUESTION, THREAD)
    assert "Viking" not in repr([store.messages, list(inner.get_state_history(THREAD))])


def test_a_whole_chain_that_retrieves_nothing_is_withheld_and_told_why(literal):
    message = guard(saying(WRONG), scorer=literal).invoke(QUESTION)
    assert message.text == Policy().abstain_message
    assert "needs a `retriever`" in get_score(message).detail


def test_a_sentence_that_failed_is_not_shown_though_a_tool_call_follows(literal):
    model = scripted(searching(), searching(f"{RIGHT} {WRONG} I will check."), RIGHT)
    app = agent(model, {"scorer": literal, "policy": Policy(stream="sentences")})
    events = call(app, "stream", ASKED, stream_mode="messages")
    assert [each.text for each in app.get_state(THREAD).values["messages"]][3:] == [RIGHT, PASSAGE, RIGHT]
    assert "Viking" not in repr(events)


def test_a_models_sentence_amid_a_tools_own_text_is_no_evidence(literal, backend):
    search = tool_of("search", lambda query: f"{saying(WRONG).invoke(query).text} See also: {PASSAGE}")
    agent(scripted(searching(), WRONG), {"scorer": literal}, search).invoke(ASKED, THREAD)
    assert backend.rereads[0].context == [f"See also: {PASSAGE}"]


def observed_agents():
    note = calling("write_todos", todos=[{"content": WRONG, "status": "completed"}])
    shorten = SummarizationMiddleware(saying(f"We found: {WRONG}"), trigger=("messages", 5), keep=("messages", 2))
    chain = tool_of("search", lambda query: rag(NOTES, saying(WRONG)).invoke(QUESTION).text)
    structured = scripted(searching(), calling("Answer", answer=WRONG))
    return {
        "todo list": lambda: create_agent(
            scripted(searching(), note, WRONG), [SEARCH], middleware=[TodoListMiddleware()]
        ),
        "summary": lambda: create_agent(scripted(searching(), searching(), WRONG), [SEARCH], middleware=[shorten]),
        "chain as a tool": lambda: create_agent(scripted(searching(), WRONG), [chain]),
        "tool strategy": lambda: create_agent(structured, [SEARCH], response_format=ToolStrategy(Answer)),
        "structured output": lambda: (
            (lambda _: QUESTION) | rag(NOTES, saying(calling("Answer", answer=WRONG)).with_structured_output(Answer))
        ),
    }


@pytest.mark.parametrize("form", ["sync", "astream"])
@pytest.mark.parametrize("name", observed_agents())
def test_the_callback_judges_the_final_answer_on_what_was_retrieved(name, form, literal, log):
    callback = FeatureGapCallback(literal, log=log)
    call(observed_agents()[name]().with_config(callbacks=[callback]), form, ASKED)
    callback.flush()
    row = read_lines(log)[-1]
    assert (row["question"], row["context"], row["score"]["uncertainty"]) == (QUESTION, [PASSAGE], 0.9)
    assert WRONG in row["answer"]


def test_the_callback_marks_a_direct_tools_text_and_passes_over_a_graders_verdict(literal):
    seen = []
    config = {"callbacks": [FeatureGapCallback(literal, seen.append)]}
    create_agent(scripted(searching()), [tool_of("search", lambda query: WRONG, return_direct=True)]).invoke(
        ASKED, config
    )
    grader = saying(calling("Answer", answer="yes")).with_structured_output(Answer)
    (rag(NOTES, saying(RIGHT)) | {"answer": lambda each: each, "grade": (lambda _: PASSAGE) | grader}).invoke(
        QUESTION, config
    )
    assert [(each.answer, each.status) for each in seen] == [(WRONG, "no_context"), (RIGHT, "scored")]
