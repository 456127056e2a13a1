"""Reading ahead, streams by sentences, and streams that die, in both frameworks."""

import asyncio
from functools import reduce
from operator import add

import pytest
from langchain_core.output_parsers import StrOutputParser
from llama_index.core.chat_engine import CondenseQuestionChatEngine, ContextChatEngine
from llama_index.core.llms import CompletionResponse

from featuregap_rag import FeatureGapError, Policy
from featuregap_rag.integrations import langchain, llama_index
from tests.integrations import llama_parts
from tests.integrations.langchain_parts import PROMPT, Hosted, rag
from tests.integrations.shapes import FORMS, NOTES, SHAPES, agent, call, drain, saying, scripted, searching
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG

MORE = "It carries 140 passengers."
FLOWING = Policy(stream="sentences")
CUT_SHORT = f"{RIGHT}\n\n{FLOWING.abstain_message}"
STREAMS = ["stream", "astream"]
CHAINS, GRAPHS = ["prompt_and_model", "chain_with_its_own_retriever"], ["node_of_a_graph", "retriever_tool"]
ENGINES = ["query_engine", "sub_questions", "context_chat", "condense_plus_context_chat"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", [*CHAINS, "plain_function", *GRAPHS, *ENGINES])
def test_what_is_read_ahead_is_what_is_then_scored(name, form, literal, backend):
    SHAPES[name].ask(form, RIGHT, scorer=literal, policy=Policy())
    (ahead,), (reread,) = backend.aheads, backend.rereads
    assert ahead.request == reread.model_copy(update={"answer": ""})
    assert ahead.text == (RIGHT if "stream" in form else "")
    assert ahead.is_cancelled


@pytest.mark.parametrize("form", STREAMS)
def test_the_callback_reads_before_the_writer_starts_and_as_it_streams(form, literal, backend):
    model = Hosted(reply=lambda _: RIGHT if backend.aheads else WRONG)
    call(rag(NOTES, model).with_config(callbacks=[langchain.FeatureGapCallback(literal)]), form, QUESTION)
    assert [each.text for each in backend.aheads] == [RIGHT]


def test_a_writer_that_fails_stops_the_reading(literal, backend):
    failing, callback = Hosted(reply=lambda _: 1 / 0), langchain.FeatureGapCallback(literal)
    engine = llama_parts.engine(PASSAGE, llm=llama_parts.Hosted(reply=lambda _: 1 / 0))
    for ask in (
        langchain.guard(PROMPT | failing, scorer=literal, retriever=NOTES).invoke,
        rag(NOTES, failing).with_config(callbacks=[callback]).invoke,
        llama_index.FeatureGapQueryEngine(engine, scorer=literal).query,
    ):
        with pytest.raises(ZeroDivisionError):
            ask(QUESTION)
    assert [each.is_cancelled for each in backend.aheads] == [True] * 3


@pytest.mark.parametrize("form", STREAMS)
@pytest.mark.parametrize("name", [*CHAINS, *GRAPHS, *ENGINES])
def test_a_stream_by_sentences_ends_at_the_first_that_fails(name, form, literal):
    seen = SHAPES[name].ask(form, f"{RIGHT} {WRONG} {MORE}", scorer=literal, policy=FLOWING)
    assert seen.text == CUT_SHORT
    assert not seen.adapter.get_score(seen.result).accepted
    assert "Viking" not in repr(seen.kept)


@pytest.mark.parametrize("form", STREAMS)
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graphs_reader_gets_each_sentence_once(name, form, literal):
    events, _ = SHAPES[name].ask(form, f"{RIGHT} {MORE}", scorer=literal, policy=FLOWING).kept
    chunks = [data[0] for _, mode, data in events if mode == "messages" and data[0].type == "AIMessageChunk"]
    assert [each.text for each in chunks] == [RIGHT, f" {MORE}"]
    assert langchain.get_score(reduce(add, chunks)).accepted
    assert sum(RIGHT in data[0].text for _, mode, data in events if mode == "messages") == 1


async def test_events_carry_the_sentences_and_no_draft(literal):
    app = agent(scripted(searching(), f"{RIGHT} {WRONG} {MORE}"), {"scorer": literal, "policy": FLOWING})
    events = await drain(app.astream_events({"messages": [("user", QUESTION)]}, {"thread_id": "1"}, version="v2"))
    assert (
        "".join(each["data"]["chunk"].text for each in events if each["event"] == "on_chat_model_stream") == CUT_SHORT
    )
    assert "Viking" not in repr(events)


class Slow(llama_parts.Hosted):
    """Notes how far it has got, and dies at the word "Boom"."""

    written: list = []  # noqa: RUF012

    def stream_complete(self, prompt, formatted=False, **_):
        for word in self.reply(prompt).split():
            self.written.append(word if word != "Boom" else 1 / 0)
            yield CompletionResponse(text="", delta=f"{word} ")


def streams_of(llm, **options):
    """Ways to start a stream of text. Each gives it, and what then carries its score."""

    def chain():
        def write(_):
            yield from (each.delta for each in llm.stream_complete(""))

        return (each.text for each in langchain.guard(write, retriever=NOTES, **options).stream(QUESTION)), None

    def query():
        inner = llama_parts.engine(PASSAGE, llm=llm, streaming=True)
        return (response := llama_index.FeatureGapQueryEngine(inner, **options).query(QUESTION)).response_gen, response

    def chat(inner):
        return (each := llama_index.FeatureGapChatEngine(inner, **options).stream_chat(QUESTION)).response_gen, each

    return {
        "guard": chain,
        "query": query,
        "chat": lambda: chat(ContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llm)),
        "condense": lambda: chat(
            CondenseQuestionChatEngine.from_defaults(llama_parts.engine(PASSAGE, llm=llm), llm=llm)
        ),
    }


@pytest.mark.parametrize("way", ["guard", "query", "chat", "condense"])
def test_a_sentence_comes_before_the_rest_is_written_and_a_failure_stops_the_writer(way, literal):
    llm = Slow(reply=lambda _: f"{RIGHT} {WRONG} {MORE} The end.")
    stream, _ = streams_of(llm, scorer=literal, policy=FLOWING)[way]()
    assert next(stream) == RIGHT
    assert "Viking" not in llm.written
    assert list(stream) == [f"\n\n{FLOWING.abstain_message}"]
    assert "end." not in llm.written


@pytest.mark.parametrize(("way", "policy"), [("query", None), ("query", FLOWING), ("chat", FLOWING)])
def test_an_engines_stream_that_dies_is_marked(way, policy, literal, backend):
    stream, response = streams_of(Slow(reply=lambda _: f"{RIGHT} It was Boom"), scorer=literal, policy=policy)[way]()
    with pytest.raises(ZeroDivisionError):
        list(stream)
    assert llama_index.get_score(response).status == "error"
    assert backend.aheads[0].is_cancelled


def test_a_first_sentence_that_fails_is_retried(literal):
    options = {"scorer": literal, "policy": FLOWING, "retrieve": lambda *_: [PASSAGE]}
    chain = PROMPT | Hosted(reply=lambda messages: RIGHT if PASSAGE in messages[0].text else f"{WRONG} {MORE}")
    chunks = langchain.guard(chain, **options).stream({"question": QUESTION, "context": [DISTRACTOR]})
    assert [each.text for each in chunks] == [RIGHT]
    llm = llama_parts.Hosted(reply=lambda prompt: RIGHT if PASSAGE in prompt else f"{WRONG} {MORE}")
    inner = llama_parts.engine(DISTRACTOR, llm=llm, streaming=True)
    response = llama_index.FeatureGapQueryEngine(inner, **options).query(QUESTION).get_response()
    assert (str(response), response.source_nodes[0].text) == (RIGHT, PASSAGE)
    assert llama_index.get_score(response).accepted


def test_a_guard_releases_the_chains_output_and_not_its_models(literal):
    def redact(pieces):
        yield from (piece.replace("Curlew", "boat") for piece in pieces)

    chain = PROMPT | saying(f"{RIGHT} {MORE}") | StrOutputParser() | redact
    chunks = langchain.guard(chain, scorer=literal, retriever=NOTES, policy=FLOWING).stream(QUESTION)
    assert [each.text for each in chunks] == ["The boat was built in 1998.", f" {MORE}"]


def test_a_local_model_that_dies_midway_raises_and_the_callback_marks_its_text(literal, backend):
    backend.writes, backend.dies, seen = RIGHT, True, []
    chain = rag(NOTES, langchain.ChatFeatureGap(scorer=literal))
    chain = chain.with_config(callbacks=[langchain.FeatureGapCallback(literal, seen.append)])
    llm = llama_index.FeatureGapLLM(scorer=literal)

    async def complete():
        await drain(await llm.astream_complete("Hello"))

    for read in (
        lambda: call(chain, "stream", QUESTION),
        lambda: call(chain, "astream", QUESTION),
        lambda: list(llm.stream_complete("Hello")),
        lambda: asyncio.run(complete()),
    ):
        with pytest.raises(FeatureGapError, match="out of memory"):
            read()
    assert [(each.answer, each.status) for each in seen] == [("The", "error")] * 2


@pytest.mark.parametrize("form", ["stream", "astream", "chat"])
def test_the_evaluator_reads_a_stream(form, literal):
    inner, evaluator = llama_parts.engine(PASSAGE, streaming=True), llama_index.FeatureGapEvaluator(literal)

    async def evaluate():
        return await evaluator.aevaluate_response(QUESTION, await inner.aquery(QUESTION))

    chat = ContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llama_parts.Hosted())
    ask = chat.stream_chat if form == "chat" else inner.query
    result = asyncio.run(evaluate()) if form == "astream" else evaluator.evaluate_response(QUESTION, ask(QUESTION))
    assert (result.response, result.passing) == (RIGHT, True)
    assert llama_index.get_sources(result)[0].source.text == PASSAGE


@pytest.mark.parametrize("form", STREAMS)
@pytest.mark.parametrize("name", [*CHAINS, *GRAPHS, *ENGINES])
def test_reasoning_before_an_answer_of_one_sentence_is_not_streamed(name, form, literal):
    seen = SHAPES[name].ask(form, f"<think>It is old.</think>{RIGHT}", scorer=literal, policy=FLOWING)
    assert seen.text == RIGHT


def test_a_guard_that_has_seen_a_lone_closing_tag_holds_reasoning_in_any_wording(literal):
    written = [f"It is old.</think>{RIGHT}", f"It is old. It is red. It floats.</think>{RIGHT} {MORE}", RIGHT]
    model = Hosted(reply=lambda _: written.pop(0))
    guarded = langchain.guard(PROMPT | model, scorer=literal, retriever=NOTES, policy=FLOWING)
    shown = [[chunk.text for chunk in guarded.stream(QUESTION)] for _ in range(3)]
    assert shown == [[RIGHT], [RIGHT, f" {MORE}"], [RIGHT]]
