"""What the adapters pass on from an app to the scorer and the log, and back from a score to the app's documents."""

import json
import uuid
from enum import Enum
from types import SimpleNamespace

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import create_retriever_tool
from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine
from llama_index.core.instrumentation.dispatcher import instrument_tags
from llama_index.core.llms import ChatMessage
from llama_index.core.schema import TextNode

from featuregap_rag import Policy
from featuregap_rag.integrations import langchain, llama_index
from tests.integrations import llama_parts
from tests.integrations.langchain_parts import PROMPT, Hosted, rag
from tests.integrations.shapes import (
    FORMS,
    NOTES,
    THREAD,
    agent,
    ask_chat,
    ask_engine,
    call,
    saying,
    scripted,
    searching,
)
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG, counting_passes, prompt_passes, read_lines

HISTORY = [{"role": "user", "content": "Name a boat."}, {"role": "assistant", "content": "The Curlew."}]
CHAT = ChatPromptTemplate([("system", "Be brief. {context}"), ("placeholder", "{history}"), ("user", "{question}")])
FLEET = Document(f"\n {PASSAGE}", id="a", metadata={"source": "fleet.pdf", "author": "Ines Varga", "owner": "Oster"})
OFFICE = Document(DISTRACTOR, id="b", metadata={"source": "office.pdf", "author": "Ines Varga", "owner": "Oster"})
LAYOUTS = {
    "before": lambda each: f"Written by: {each.metadata['author']}\n{each.page_content.strip()}",
    "after": lambda each: f"{each.page_content.strip()}\n(by {each.metadata['author']})",
    "XML": lambda each: f'<doc author="{each.metadata["author"]}">{each.page_content.strip()}</doc>',
    "JSON": lambda each: json.dumps({"author": each.metadata["author"], "text": each.page_content}),
    "wrapped": lambda each: f"{each.metadata['author']}: " + each.page_content.replace(" ", "\n  "),
    "cut short": lambda each: f"{each.metadata['author']}: {each.page_content.strip()[:45]}",
}


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [OFFICE, Document(" "), FLEET]


def laid_out(layout):
    return RunnablePassthrough.assign(
        context=lambda given: "\n\n".join(layout(each) for each in given["context"] if each.id)
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_documents_count_with_the_metadata_that_was_shown_and_a_claim_leads_back_to_its_own(layout, literal, backend):
    chain, run = laid_out(LAYOUTS[layout]) | PROMPT | saying(f"{RIGHT} [2]"), uuid.uuid4()
    callback = langchain.FeatureGapCallback(literal)
    message = langchain.guard(chain, scorer=literal, retriever=Shelf()).invoke(QUESTION)
    ({"context": Shelf(), "question": RunnablePassthrough()} | chain).invoke(
        QUESTION, {"callbacks": [callback], "run_id": run}
    )
    for request in backend.rereads:
        assert [each.count("Ines Varga") for each in request.context] == [1, 1]
        assert "Oster" not in "".join(request.context)
        assert ("passengers" in request.context[1]) == (layout != "cut short")
    (claim,) = callback.get_sources(run)
    assert (claim.text, claim.source, claim.cited) == (RIGHT, FLEET, [FLEET])
    assert FLEET.page_content[slice(*claim.span)] in claim.quote
    assert "1998" in FLEET.page_content[slice(*claim.span)]
    (stored,) = langchain.get_sources(message)
    assert stored.cited == [stored.source] == [Document(claim.quote, id="a", metadata={"source": "fleet.pdf"})]


def test_a_reply_and_a_checkpoint_carry_only_a_sources_id_title_and_quote(literal):
    secret = "Never shown."
    document = Document(f"{PASSAGE} Its captain is paid well.", id="a", metadata={"title": "Fleet", "acl": secret})
    shelf = RunnableLambda(lambda _: [document])
    message = langchain.guard(PROMPT | saying(RIGHT), scorer=literal, retriever=shelf).invoke(QUESTION)
    assert message.response_metadata["featuregap"]["sources"] == [{"passage": 0, "id": "a", "title": "Fleet"}]
    assert "captain" not in repr(message)

    class Secret(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return [document]

    search = create_retriever_tool(Secret(), "search", "Searches.")
    app = agent(scripted(searching(), searching(), RIGHT), {"scorer": literal}, search)
    assert langchain.get_score(app.invoke({"messages": [("user", QUESTION)]}, THREAD)).accepted
    assert secret not in repr([message, list(app.get_state_history(THREAD))])


def test_a_document_that_the_prompt_left_out_is_no_evidence(literal):
    chain = RunnablePassthrough.assign(context=lambda given: given["context"][0].page_content) | PROMPT | saying(RIGHT)
    assert not langchain.get_score(langchain.guard(chain, scorer=literal, retriever=Shelf()).invoke(QUESTION)).accepted


def test_a_claim_leads_back_to_its_node_and_a_span_of_its_text(literal):
    node = TextNode(text=f"\n {PASSAGE}", metadata={"author": "Ines Varga"})
    inner = llama_parts.engine(
        DISTRACTOR, " ", node, llm=llama_parts.Hosted(reply=lambda _: f"{RIGHT} Ines Varga wrote.")
    )
    built, wrote = llama_index.get_sources(llama_index.FeatureGapQueryEngine(inner, scorer=literal).query(QUESTION))
    assert built.source.node is node
    assert node.text[slice(*built.span)] == PASSAGE
    assert (wrote.quote, wrote.span) == ("author: Ines Varga", None)


def test_the_log_has_the_history_the_runs_metadata_and_the_sources(literal, backend, log):
    options, history = {"scorer": literal, "log": log}, [HumanMessage("Name a boat."), AIMessage("The Curlew.")]
    metadata = {"ticket": 12, "openai_api_key": "sk-1", "Authorization": "Bearer 1", "client": object()}
    config = {"metadata": metadata, "configurable": {"thread_id": "7", "db_password": "1"}}
    inputs, answer = {"question": QUESTION, "history": history}, CHAT | saying(RIGHT)
    langchain.guard(answer, retriever=Shelf(), **options).invoke(inputs, config)
    chain = RunnablePassthrough.assign(context=(lambda _: QUESTION) | Shelf()) | answer
    chain.invoke(inputs, config | {"callbacks": [langchain.FeatureGapCallback(**options)]})
    search = create_retriever_tool(Shelf(), "search", "Searches.")
    agent(scripted(searching(), RIGHT), options, search).invoke({"messages": [*history, ("user", QUESTION)]}, config)
    nodes = [TextNode(text=each.page_content, metadata=each.metadata) for each in (OFFICE, FLEET)]
    chat = ContextChatEngine.from_defaults(llama_parts.Fixed(*nodes), llm=llama_parts.Hosted())
    with instrument_tags(metadata | {"thread_id": "7"}):
        llama_index.FeatureGapChatEngine(chat, **options).chat(QUESTION, [ChatMessage(**each) for each in HISTORY])
    rows = read_lines(log)
    assert [each.history for each in backend.rereads] == [row["history"] for row in rows] == [HISTORY] * 4
    assert [row["metadata"] for row in rows] == [{"ticket": 12, "thread_id": "7"}] * 4
    assert [row["sources"] for row in rows] == [["office.pdf", "fleet.pdf"]] * 4


def tokens(text):
    return [{"token": f" {word}", "logprob": -0.5} for word in text.split()]


class Probable(Hosted):
    """Its chunks carry what `place` makes of their log-probabilities, as the providers' classes do."""

    place: object

    def _message(self, messages):
        return AIMessage(RIGHT, response_metadata={"logprobs": self.place(tokens(RIGHT))})

    def _stream(self, messages, stop=None, run_manager=None, **_):
        for word in RIGHT.split():
            yield ChatGenerationChunk(
                message=AIMessageChunk(f" {word}"), generation_info={"logprobs": self.place(tokens(word))}
            )


@pytest.mark.parametrize("form", ["sync", "astream"])
@pytest.mark.parametrize("place", [lambda each: {"content": each}, list], ids=["OpenAI and llama.cpp", "Ollama"])
def test_log_probabilities_reach_the_scorer_and_the_log(place, form, literal, backend, log):
    options, model = {"scorer": literal, "log": log}, Probable(place=place)
    call(langchain.guard(PROMPT | model | StrOutputParser(), retriever=NOTES, **options), form, QUESTION)
    callback = langchain.FeatureGapCallback(**options, background=False)
    call(rag(NOTES, model).with_config(callbacks=[callback]), form, QUESTION)

    def raw(text):
        choice = SimpleNamespace(logprobs=place(tokens(text)))
        return vars(choice) if place is list else SimpleNamespace(choices=[choice])

    inner = llama_parts.engine(PASSAGE, llm=llama_parts.Hosted(raw=raw), streaming=form == "astream")
    ask_engine(llama_index.FeatureGapQueryEngine(inner, **options), form)
    chat = ContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llama_parts.Hosted(raw=raw))
    ask_chat(llama_index.FeatureGapChatEngine(chat, **options), form)
    assert ["".join(each.token for each in request.logprobs) for request in backend.rereads] == [f" {RIGHT}"] * 4
    assert [len(row["logprobs"]) for row in read_lines(log)] == [6] * 4


@pytest.mark.parametrize(
    ("said", "is_cut"),
    [
        ({"finish_reason": "length"}, True),
        ({"finish_reason": "MAX_TOKENS"}, True),
        ({"candidates": [{"finish_reason": Enum("FinishReason", "MAX_TOKENS").MAX_TOKENS}]}, True),
        ({"stop_reason": "max_tokens"}, True),
        ({"done_reason": "length"}, True),
        ({"stopReason": "max_tokens"}, True),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, True),
        ({"choices": [{"finish_reason": "length"}]}, True),
        ({"finish_reason": "stop", "status": "completed", "logprobs": "of some other shape"}, False),
    ],
)
def test_every_providers_word_for_an_answer_that_was_cut_off(said, is_cut, literal):
    seen, model = [], saying(AIMessage(RIGHT, response_metadata=said))
    options = {"scorer": literal, "on_score": seen.append}
    langchain.guard(PROMPT | model | StrOutputParser(), retriever=NOTES, **options).invoke(QUESTION)
    rag(NOTES, model).invoke(QUESTION, {"callbacks": [langchain.FeatureGapCallback(**options)]})
    inner = llama_parts.engine(PASSAGE, llm=llama_parts.Hosted(raw=lambda _: said))
    llama_index.FeatureGapQueryEngine(inner, **options).query(QUESTION)
    assert [each.truncated for each in seen] == [is_cut] * 3


@pytest.mark.parametrize("form", FORMS)
def test_the_local_model_is_scored_in_passing_on_the_retrieved_passages_alone(form, literal, backend, log):
    backend.writes, options = RIGHT, {"scorer": literal, "log": log}
    prompt = ChatPromptTemplate([("user", "The Curlew's owners want short replies. {context} So, {question} Thanks.")])
    chain = laid_out(LAYOUTS["before"]) | prompt | langchain.ChatFeatureGap(scorer=literal)
    call(langchain.guard(chain, retriever=Shelf(), **options), form, QUESTION)
    whole = {"context": Shelf(), "question": RunnablePassthrough()} | chain
    call(whole.with_config(callbacks=[langchain.FeatureGapCallback(**options)]), form, QUESTION)
    llm = llama_index.FeatureGapLLM(scorer=literal)
    inner = llama_parts.engine(DISTRACTOR, PASSAGE, llm=llm, streaming="stream" in form)
    ask_engine(llama_index.FeatureGapQueryEngine(inner, **options), form)
    for kind in (ContextChatEngine, CondensePlusContextChatEngine):
        chat = kind.from_defaults(llama_parts.Fixed(DISTRACTOR, PASSAGE), llm=llm)
        ask_chat(llama_index.FeatureGapChatEngine(chat, **options), form)
    rows = read_lines(log)
    assert [(row["score"]["mode"], row["writer"]) for row in rows] == [("same_pass", "self")] * 5
    assert [list(each.passages) for each in backend.generations] == [row["context"] for row in rows]
    assert [[text.splitlines()[-1] for text in row["context"]] for row in rows] == [[DISTRACTOR, PASSAGE]] * 5
    assert backend.rereads == backend.aheads == []


def test_a_local_agent_is_scored_in_passing_without_its_own_notes(literal, backend):
    backend.writes, earlier = WRONG, []
    for number, (name, result) in enumerate([("search", PASSAGE), ("think", f"Noted: {WRONG}")]):
        arguments = {"thought": WRONG} if number else {}
        earlier += [AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])]
        earlier += [{"role": "tool", "content": result, "tool_call_id": name}]
    app = agent(langchain.ChatFeatureGap(scorer=literal), {"scorer": literal})
    score = langchain.get_score(call(app, "sync", {"messages": [("user", QUESTION), *earlier]})[0])
    assert (score.mode, score.accepted) == ("same_pass", False)


def test_passages_that_the_local_model_saw_in_parts_are_reread(literal, backend):
    backend.writes = RIGHT
    inner = llama_parts.engine(
        PASSAGE, DISTRACTOR, llm=llama_index.FeatureGapLLM(scorer=literal), response_mode="refine"
    )
    score = llama_index.get_score(llama_index.FeatureGapQueryEngine(inner, scorer=literal).query(QUESTION))
    assert (score.mode, score.accepted, backend.rereads[0].writer) == ("reread", True, "self")


def test_a_real_model_makes_one_pass_under_each_frameworks_prompt(tiny_scorer, takes_any_prompt):
    takes_any_prompt(tiny_scorer, True)
    chain = CHAT | langchain.ChatFeatureGap(scorer=tiny_scorer, max_tokens=6)
    engine = llama_parts.engine(PASSAGE, llm=llama_index.FeatureGapLLM(scorer=tiny_scorer, max_new_tokens=6))
    with counting_passes(tiny_scorer) as passes:
        message = langchain.guard(chain, scorer=tiny_scorer, retriever=NOTES).invoke(QUESTION)
        response = llama_index.FeatureGapQueryEngine(engine, scorer=tiny_scorer).query(QUESTION)
    assert prompt_passes(passes) == 2
    assert langchain.get_score(message).mode == llama_index.get_score(response).mode == "same_pass"


def test_observers_get_each_retrys_own_bar_and_a_flag_shows_the_least_doubtful_draft(literal, backend, monkeypatch):
    reply, doubts = backend._reply, {WRONG: 0.6, RIGHT: 0.7}

    def doubting(request):
        score = reply(request).score.model_copy(update={"uncertainty": doubts[request.answer], "accepted": False})
        return reply(request).model_copy(update={"score": score})

    monkeypatch.setattr(backend, "_reply", doubting)
    seen, policy = [], Policy(on_rejected="flag")
    options = {"scorer": literal, "policy": policy, "on_score": seen.append, "retrieve": lambda *_: [PASSAGE]}
    chain = PROMPT | Hosted(reply=lambda messages: RIGHT if PASSAGE in messages[0].text else WRONG)
    message = langchain.guard(chain, **options).invoke({"question": QUESTION, "context": [DISTRACTOR]})
    response = llama_index.FeatureGapQueryEngine(llama_parts.engine(DISTRACTOR), **options).query(QUESTION)
    assert message.text == str(response) == f"{WRONG}\n\n{policy.flag_notice}"
    assert response.source_nodes[0].text == DISTRACTOR
    assert [each.threshold for each in seen] == [0.5, 0.25] * 2
