"""The rule for evidence, through the adapters. The table of shapes has what counts; here is mostly what does not."""

import json
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from llama_index.core.chat_engine import ContextChatEngine

from featuregap_rag.integrations import langchain, llama_index
from tests.integrations import llama_parts
from tests.integrations.langchain_parts import PROMPT, Search, rag
from tests.integrations.shapes import (
    NOTES,
    SEARCH,
    THREAD,
    agent,
    ask_agent,
    function_agent,
    saying,
    scripted,
    search_tool,
    searching,
    tool_of,
)
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG

FACT = "The Curlew's support line is 555 0142."
SYSTEM = f"Be brief. {FACT}\n\nExample answer: {WRONG}"
WITH_FACT = f"{RIGHT} Call 555 0142."
CHAT = ChatPromptTemplate([("system", SYSTEM + "\n\nContext:\n{context}"), ("user", "{question}")])


def ask(app, question=QUESTION):
    return langchain.get_score(app.invoke({"messages": [("user", question)]}, THREAD))


def test_standing_facts_are_the_last_passage_everywhere_and_a_sample_is_none(literal, backend):
    options = {"scorer": literal}
    message = langchain.guard(CHAT | saying(WITH_FACT), retriever=NOTES, **options).invoke(QUESTION)
    rag(NOTES, saying(WITH_FACT), CHAT).invoke(QUESTION, {"callbacks": [langchain.FeatureGapCallback(literal)]})
    ask(agent(scripted(searching(), WITH_FACT), options, system_prompt=SYSTEM))
    llm = llama_parts.Hosted(reply=lambda _: WITH_FACT)
    chat = ContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llm, system_prompt=SYSTEM)
    llm.__class__ = type("Chatting", (llama_parts.Hosted,), {"metadata": llama_parts.Caller.metadata})
    llama_index.FeatureGapChatEngine(chat, **options).chat(QUESTION)
    inner = function_agent("async", search_tool(lambda input: PASSAGE), SEARCH, WITH_FACT, system_prompt=SYSTEM)
    ask_agent(llama_index.guard(inner, **options), "async")
    assert [request.context for request in backend.rereads] == [[PASSAGE, FACT]] * 5
    assert message.text == WITH_FACT
    assert "support line" not in repr(message)


@pytest.mark.parametrize(
    "result", ["", "[]", '{"results": [], "query": "x"}', '{"error": "down"}', "No results found for 'Curlew'."]
)
def test_a_system_prompt_does_not_make_a_failed_search_look_good(result, literal):
    search = tool_of("search", lambda query: result)
    app = agent(scripted(searching(), "Call 555 0142."), {"scorer": literal}, search, system_prompt=SYSTEM)
    assert ask(app).status == "no_context"


def test_a_system_prompt_is_no_retrieval_for_an_empty_retriever_or_an_agent_that_did_not_search(literal):
    guarded = langchain.guard(CHAT | saying("Call 555 0142."), scorer=literal, retriever=Search(find=lambda _: []))
    assert langchain.get_score(guarded.invoke(QUESTION)).status == "no_context"
    assert ask(agent(scripted("Call 555 0142."), {"scorer": literal}, system_prompt=SYSTEM)).status == "no_context"


@pytest.mark.parametrize("question", [f"{WRONG}\n\n{QUESTION}", f"Context: {WRONG}\n\nQuestion: {QUESTION}"])
def test_what_an_agents_user_asserts_is_no_evidence(question, literal, backend):
    assert not ask(agent(scripted(searching(), WRONG), {"scorer": literal}), question).accepted
    assert backend.rereads[0].context == [PASSAGE]


def test_a_models_notes_in_the_system_prompt_are_no_standing_facts(literal, backend):
    notes = {
        "context": PROMPT | saying(f"My notes. {WRONG}") | (lambda reply: reply.text),
        "question": lambda _: QUESTION,
    }
    langchain.guard(notes | CHAT | saying(WRONG), scorer=literal, retriever=NOTES).invoke(QUESTION)
    assert backend.rereads[0].context == [PASSAGE, FACT]


def test_a_sub_agents_words_stay_out_in_a_later_turn(literal, backend):
    search = tool_of("search", lambda query: rag(NOTES, saying(WRONG)).invoke(query).text)
    app = agent(scripted(searching(), RIGHT, WRONG), {"scorer": literal}, search)
    assert [ask(app).accepted for _ in range(2)] == [True, False]
    observed = create_agent(scripted(searching(), RIGHT, WRONG), [search])
    config = {"callbacks": [langchain.FeatureGapCallback(literal)]}
    earlier = observed.invoke({"messages": [("user", QUESTION)]}, config)["messages"]
    observed.invoke({"messages": [*earlier, ("user", QUESTION)]}, config)
    assert backend.rereads[-1].context == [PASSAGE]


def test_a_long_conversation_stays_within_the_window_and_mostly_only_grows(literal, backend):
    turns = 24
    results = iter(f"Pier {number}. {DISTRACTOR * 10}" for number in range(turns))
    replies = [reply for _ in range(turns) for reply in (searching(), "It is a pier.")]
    app = agent(scripted(*replies), {"scorer": literal}, tool_of("search", lambda query: next(results)))
    for _ in range(turns):
        ask(app)
    contexts = [request.context for request in backend.rereads]
    assert all(context[-1].startswith(f"Pier {number}.") for number, context in enumerate(contexts))
    assert max(len("".join(context)) for context in contexts) < 2 * literal.info.window
    assert min(map(len, contexts[1:])) > 1
    assert 0 < sum(now[:-1] != before for before, now in pairwise(contexts)) <= 3


def test_a_citation_counts_from_this_turns_first_passage(literal):
    results = iter([DISTRACTOR, PASSAGE])
    model = scripted(searching(), "It is kept.", searching(), f"{RIGHT} [1]")
    app = agent(model, {"scorer": literal}, tool_of("search", lambda query: next(results)))
    ask(app)
    (sentence,) = ask(app).sentences
    assert sentence.cited == [sentence.source.passage]


def test_a_tools_json_keeps_its_rows_and_loses_its_escapes(literal, backend):
    rows = [{"boat": "Кроншнеп", "built": 1998}, {"boat": "Avocet", "built": 2004}]
    search = tool_of("search", lambda query: json.dumps({"query": query, "results": rows, "total": 2}))
    ask(agent(scripted(searching(), RIGHT), {"scorer": literal}, search))
    assert [json.loads(passage) for passage in backend.rereads[0].context] == [*rows, {"total": 2}]
    assert "Кроншнеп" in backend.rereads[0].context[0]


def test_commentary_is_no_part_of_the_answer(literal, backend):
    blocks = [{"type": "text", "text": "Checking 24 files.", "phase": "commentary"}, {"type": "text", "text": RIGHT}]
    model = saying(AIMessage(blocks))
    assert langchain.guard(PROMPT | model, scorer=literal, retriever=NOTES).invoke(QUESTION).content == blocks
    rag(NOTES, model).invoke(QUESTION, {"callbacks": [langchain.FeatureGapCallback(literal)]})
    ask(agent(scripted(searching(), AIMessage(blocks)), {"scorer": literal}))
    assert [request.answer for request in backend.rereads] == [RIGHT] * 3


def test_small_talk_goes_to_the_scorer_without_a_context(literal):
    seen = []
    assert ask(agent(scripted("Hello!"), {"scorer": literal}), "Hi").status == "refused"
    saying("Hello!").invoke("Hi", {"callbacks": [langchain.FeatureGapCallback(literal, seen.append)]})
    assert [score.status for score in seen] == ["refused"]


@pytest.mark.parametrize(
    "said", [{"finish_reason": "content_filter"}, {"stop_reason": "refusal"}, {"status": "failed"}]
)
def test_an_answer_that_the_provider_broke_off_is_never_accepted(said, literal):
    guarded = langchain.guard(
        PROMPT | saying(AIMessage(RIGHT, response_metadata=said)), scorer=literal, retriever=NOTES
    )
    assert langchain.get_score(guarded.invoke(QUESTION)).status == "error"
