"""Scores as OpenTelemetry's evaluation events."""

import asyncio
import subprocess
import sys

import httpx
import pytest
from langchain_core.messages import AIMessage
from opentelemetry import logs
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as names

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations import langchain, llama_index
from featuregap_rag.integrations.server import create_app
from tests.integrations import llama_parts
from tests.integrations.langchain_parts import PROMPT, Hosted, rag
from tests.integrations.server_parts import MESSAGES, Scripted, YearBackend
from tests.integrations.shapes import FORMS, NOTES, SHAPES, call
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT, WRONG, serving

EVENT, CAPTURE = "gen_ai.evaluation.result", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
TRACER = TracerProvider().get_tracer("app")


@pytest.fixture
def events(monkeypatch):
    """Gives those recorded so far. The global provider can be set only once, and other tests must not meet it."""
    exporter, provider = InMemoryLogRecordExporter(), LoggerProvider()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    monkeypatch.setattr(logs._internal, "_LOGGER_PROVIDER", provider)
    monkeypatch.delenv(CAPTURE, raising=False)
    return lambda: [each.log_record for each in exporter.get_finished_logs() if each.log_record.event_name == EVENT]


def test_a_score_is_an_event_under_the_current_span(events):
    with TRACER.start_as_current_span("chat") as span:
        Scorer(YearBackend()).score_batch([(QUESTION, PASSAGE, answer) for answer in (RIGHT, WRONG, "", 3)])
    right, wrong, empty, error = (event.attributes for event in events())
    assert {event.span_id for event in events()} == {span.get_span_context().span_id}
    assert right[names.GEN_AI_EVALUATION_NAME] == "featuregap.uncertainty"
    assert [each.get(names.GEN_AI_EVALUATION_SCORE_VALUE) for each in (right, wrong, empty)] == [0.1, 0.9, None]
    assert [each[names.GEN_AI_EVALUATION_SCORE_LABEL] for each in (right, wrong, empty)] == ["pass", "fail", "unscored"]
    assert ["error.type" in each for each in (empty, error)] == [False, True]
    assert not span.events


def test_text_is_recorded_only_when_asked_for(events, monkeypatch):
    scorer = Scorer(YearBackend())
    scorer.score(QUESTION, PASSAGE, RIGHT)
    scorer.score(QUESTION, PASSAGE, {"Curlew": 1998}, field="year")
    assert "Curlew" not in repr([(event.body, dict(event.attributes)) for event in events()])
    monkeypatch.setenv(CAPTURE, "true")
    scorer.score(QUESTION, PASSAGE, RIGHT)
    sides = (events()[-1].attributes[name] for name in (names.GEN_AI_INPUT_MESSAGES, names.GEN_AI_OUTPUT_MESSAGES))
    assert [side[0]["parts"][0]["content"] for side in sides] == [QUESTION, RIGHT]


async def test_every_form_of_call_records_once(events, tiny_scorer):
    def blocking():
        tiny_scorer.answer(QUESTION, PASSAGE, **brief), [*tiny_scorer.stream(QUESTION, PASSAGE, **brief)]
        tiny_scorer.chat(MESSAGES, **brief), [*tiny_scorer.stream_chat(MESSAGES, **brief)]

    brief = {"max_new_tokens": 2}
    await asyncio.to_thread(blocking)
    assert len(events()) == 4
    await tiny_scorer.aanswer(QUESTION, PASSAGE, **brief), await tiny_scorer.achat(MESSAGES, **brief)
    for stream in (tiny_scorer.astream(QUESTION, PASSAGE, **brief), tiny_scorer.astream_chat(MESSAGES, **brief)):
        [event async for event in stream]
    assert len(events()) == 8


def test_a_client_and_its_server_record_a_score_once_between_them(events):
    with serving(create_app(Scorer(YearBackend()))) as url:
        Scorer.connect(url).score(QUESTION, PASSAGE, RIGHT)
        httpx.post(f"{url}/v1/score", json={"question": QUESTION, "context": PASSAGE, "answer": WRONG})
    assert [event.attributes[names.GEN_AI_EVALUATION_SCORE_LABEL] for event in events()] == ["pass", "fail"]


def test_the_proxy_records_the_policys_verdict_and_no_unfinished_answer(events):
    upstream, policy = Scripted(), Policy(stream="sentences", threshold=0.95)
    upstream.texts = [f"{RIGHT} {WRONG} {RIGHT}"]
    with serving(upstream.app) as far, serving(create_app(Scorer(YearBackend()), upstream=far, policy=policy)) as url:
        httpx.post(f"{url}/v1/chat/completions", json={"messages": MESSAGES, "stream": True})
    (event,) = events()
    assert event.attributes[names.GEN_AI_EVALUATION_SCORE_LABEL] == "pass"
    assert event.attributes["featuregap.action"] == "accept"
    assert event.attributes[names.GEN_AI_RESPONSE_ID] == "reply-1"


def verdicts(events):
    kept = (names.GEN_AI_EVALUATION_SCORE_LABEL, "featuregap.threshold")
    return [tuple(event.attributes[name] for name in kept) for event in events()]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["prompt_and_model", "retriever_tool", "query_engine", "context_chat"])
def test_an_adapter_records_the_policys_verdict_and_no_unfinished_answer(name, form, events, literal):
    policy = Policy(stream="sentences", threshold=0.95)
    SHAPES[name].ask(form, f"{RIGHT} {WRONG} {RIGHT}", scorer=literal, policy=policy)
    assert verdicts(events) == [("pass", 0.95)]


def test_each_attempt_is_one_event_against_its_own_bar(events, literal):
    app = PROMPT | Hosted(reply=lambda _: WRONG)
    langchain.guard(app, scorer=literal, retriever=NOTES, retrieve=lambda *_: [DISTRACTOR]).invoke(QUESTION)
    assert [threshold for _, threshold in verdicts(events)] == [0.5, 0.25]


@pytest.mark.parametrize("form", FORMS)
def test_the_local_model_records_once_alone_and_leaves_it_to_an_adapter(form, events, literal, backend):
    backend.writes, model = WRONG, langchain.ChatFeatureGap(scorer=literal)
    chain, policy = model.prompt | model, Policy(threshold=0.95)
    call(chain, form, {"question": QUESTION, "context": PASSAGE})
    call(langchain.guard(chain, scorer=literal, retriever=NOTES, policy=policy), form, QUESTION)
    call(rag(NOTES, model).with_config(callbacks=[langchain.FeatureGapCallback(literal)]), form, QUESTION)
    assert verdicts(events) == [("fail", 0.5), ("pass", 0.95), ("fail", 0.5)]


def test_llama_indexs_local_model_and_postprocessor_record_the_policys_verdict(events, literal, backend):
    backend.writes, options = WRONG, {"scorer": literal, "policy": Policy(threshold=0.95)}
    engine = llama_parts.engine(PASSAGE, llm=llama_index.FeatureGapLLM(scorer=literal))
    response = llama_index.FeatureGapQueryEngine(engine, **options).query(QUESTION)
    llama_index.FeatureGapPostprocessor(**options).postprocess_nodes(response.source_nodes, query_str=QUESTION)
    assert verdicts(events) == [("pass", 0.95)] * 2


def test_an_adapter_records_the_responses_id_and_the_action(events, literal):
    model = Hosted(reply=lambda _: AIMessage(WRONG, response_metadata={"id": "chatcmpl-7"}))
    langchain.guard(PROMPT | model, scorer=literal, retriever=NOTES).invoke(QUESTION)
    llm = llama_parts.Hosted(reply=lambda _: WRONG, raw=lambda _: {"id": "chatcmpl-7"})
    engine = llama_parts.engine(PASSAGE, llm=llm)
    llama_index.FeatureGapQueryEngine(engine, scorer=literal, policy=Policy()).query(QUESTION)
    recorded = [
        (event.attributes[names.GEN_AI_RESPONSE_ID], event.attributes["featuregap.action"]) for event in events()
    ]
    assert recorded == [("chatcmpl-7", "abstain")] * 2


def test_an_app_with_only_traces_gets_an_event_of_its_span():
    with TRACER.start_as_current_span("chat") as span:
        Scorer(YearBackend()).score(QUESTION, PASSAGE, WRONG)
    assert [(each.name, each.attributes[names.GEN_AI_EVALUATION_SCORE_VALUE]) for each in span.events] == [(EVENT, 0.9)]


def test_an_app_without_it_never_imports_it():
    program = "import sys, featuregap_rag as f; f.Scorer.from_logprobs().score('q', 'c', 'a'); print(*sys.modules)"
    assert "opentelemetry" not in subprocess.check_output([sys.executable, "-c", program], text=True)
