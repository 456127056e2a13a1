"""OpenAI's routes in front of an upstream, through the official client."""

import json
import logging
import re
import subprocess
import sys
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import openai
import pytest
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.server import create_app
from tests.integrations.server_parts import CALL, MESSAGES, Scripted, YearBackend
from tests.support import (
    DISTRACTOR,
    PASSAGE,
    QUESTION,
    RIGHT,
    WRONG,
    counting_passes,
    error_line,
    read_lines,
    serving,
    tokens_in,
    wait_until,
    wait_until_idle,
)

ABSTAIN, SENTENCES = Policy().abstain_message, Policy(stream="sentences")
ASKED = [{"role": "user", "content": QUESTION}]

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
every_guard = pytest.mark.parametrize(
    ("policy", "stream"), [(Policy(), False), (Policy(), True), (SENTENCES, True)], ids=["whole", "buffer", "sentences"]
)


@pytest.fixture(scope="module")
def servers():
    """`start(**settings)` runs one proxy for each set of settings."""
    upstream, backend, clients = Scripted(), YearBackend(), {}
    with ExitStack() as stack:
        upstream.url = stack.enter_context(serving(upstream.app))

        def start(scorer=None, **settings):
            if (key := repr((scorer, settings))) not in clients:
                app = create_app(scorer or Scorer(backend), **{"upstream": upstream.url} | settings)
                url = stack.enter_context(serving(app))
                clients[key] = openai.OpenAI(base_url=f"{url}/v1", api_key="sk-app", max_retries=0)
            return clients[key]

        yield upstream, backend, start


@pytest.fixture(autouse=True)
def upstream(servers):
    servers[0].reset()
    servers[0].texts = [RIGHT]
    return servers[0]


@pytest.fixture
def backend(servers):
    return servers[1]


@pytest.fixture
def proxy(servers):
    return servers[2]


def ask(client, stream=False, messages=MESSAGES, **fields):
    """The choices as the client puts them together, their scores, and all that was received."""
    if not stream:
        reply = client.chat.completions.create(model="m", messages=messages, extra_body=fields)
        assert reply.featuregap == reply.choices[0].featuregap
        return SimpleNamespace(
            choices=reply.choices, scores=[each.featuregap for each in reply.choices], raw=reply.to_json()
        )
    with client.chat.completions.stream(model="m", messages=messages, extra_body=fields) as events:
        chunks = [event.chunk for event in events if event.type == "chunk"]
        choices = events.current_completion_snapshot.choices
    ends = sorted((each for each in chunks if hasattr(each, "featuregap")), key=lambda each: each.choices[0].index)
    assert [each.choices[0].finish_reason for each in ends] == [each.finish_reason for each in choices]
    raw = "".join(each.to_json() for each in chunks)
    return SimpleNamespace(choices=choices, scores=[each.featuregap for each in ends], raw=raw, chunks=chunks)


def texts(reply):
    return [choice.message.content for choice in reply.choices]


@both_ways
def test_without_a_guard_every_choice_is_shown_with_its_score(proxy, upstream, stream):
    upstream.texts = [RIGHT.replace(" in", "\u2028in"), WRONG]
    reply = ask(proxy(), stream, n=2)
    assert texts(reply) == upstream.texts
    assert [score["accepted"] for score in reply.scores] == [True, False]
    assert reply.scores[0]["sentences"][0]["source"]["text"] == "Curlew"
    assert reply.choices[1].message.reasoning_content == WRONG
    assert reply.choices[1].message.role == "assistant"


@every_guard
def test_nothing_of_a_withheld_draft_leaks(proxy, upstream, policy, stream):
    upstream.texts = [RIGHT, WRONG]
    reply = ask(proxy(policy=policy), stream, n=2, logprobs=True)
    assert texts(reply) == [RIGHT, ABSTAIN]
    assert [score["outcome"]["action"] for score in reply.scores] == ["accept", "abstain"]
    assert "Viking" not in reply.raw
    assert reply.choices[0].message.reasoning_content == RIGHT
    assert "".join(each.token for each in reply.choices[0].logprobs.content) == RIGHT


@both_ways
def test_a_flagged_answer_is_shown_with_the_notice(proxy, upstream, stream):
    upstream.texts = [WRONG]
    assert texts(ask(proxy(policy=Policy(on_rejected="flag", flag_notice="Check.")), stream)) == [f"{WRONG}\n\nCheck."]


def test_a_sentence_stream_leaves_out_the_reasoning_before_one_sentence(proxy, upstream):
    upstream.texts = [f"<think>It is old.</think>{RIGHT}"]
    upstream.finish_reason = "length"
    reply = ask(proxy(policy=SENTENCES), stream=True)
    assert texts(reply) == [RIGHT]
    assert reply.choices[0].finish_reason == "length"


def test_sentences_flow_until_one_fails_and_the_upstream_is_then_stopped(proxy, upstream):
    upstream.texts, upstream.stalls = [f"{RIGHT} {WRONG} It carries 140 passengers."], True
    reply = ask(proxy(policy=SENTENCES), stream=True)
    assert texts(reply) == [f"{RIGHT}\n\n{ABSTAIN}"]
    assert "Viking" not in reply.raw
    wait_until(lambda: upstream.was_left, 10)


@every_guard
@pytest.mark.parametrize(
    ("text", "shown", "status"), [(None, "", "empty_answer"), (RIGHT, RIGHT, "scored"), (WRONG, "", "scored")]
)
def test_a_tool_call_goes_on_and_the_text_beside_it_is_judged(proxy, upstream, policy, stream, text, shown, status):
    upstream.texts, upstream.calls, upstream.finish_reason = [text], [CALL], "tool_calls"
    reply = ask(proxy(policy=policy), stream)
    assert [call.function.name for call in reply.choices[0].message.tool_calls] == ["search"]
    assert reply.choices[0].finish_reason == "tool_calls"
    assert (texts(reply)[0] or "") == shown
    assert reply.scores[0]["status"] == status
    assert getattr(reply.choices[0].message, "reasoning_content", None) == text  # DeepSeek needs it back
    assert reply.raw.count("Viking") == (text == WRONG)


@every_guard
def test_a_word_beside_the_first_call_is_shown(proxy, upstream, policy, stream):
    upstream.texts, upstream.calls, upstream.finish_reason = ["Let me search."], [CALL], "tool_calls"
    message = ask(proxy(policy=policy), stream, ASKED).choices[0].message
    assert message.content == message.reasoning_content == "Let me search."


@every_guard
@pytest.mark.parametrize("reason", ["error", "content_filter", "insufficient_system_resource"])
def test_an_answer_that_failed_midway_is_never_accepted(proxy, upstream, policy, stream, reason):
    upstream.finish_reason = reason
    client = proxy(policy=policy)
    reply = client.chat.completions.create(model="m", messages=MESSAGES, stream=stream)
    last = [*reply][-1] if stream else reply
    assert last.choices[0].finish_reason == reason
    assert [last.featuregap[name] for name in ("status", "accepted", "truncated")] == ["error", False, True]


@both_ways
@pytest.mark.parametrize(
    ("part", "more", "status"),
    [({"refusal": "No."}, {}, "refused"), ({}, {"error": {"message": "Overloaded."}}, "error")],
)
def test_a_providers_refusal_or_error_gets_through(proxy, upstream, stream, part, more, status):
    choice = {"index": 0, "finish_reason": "stop", "delta" if stream else "message": part, **more}
    body = json.dumps({"id": "r", "choices": [choice]})
    kind = "text/event-stream" if stream else "application/json"
    upstream.respond = lambda _: Response(f"data: {body}\n\n" if stream else body, media_type=kind)
    reply = httpx.post(
        f"{proxy(policy=Policy()).base_url}chat/completions", json={"messages": MESSAGES, "stream": stream}
    )
    assert ("No." if part else "Overloaded.") in reply.text
    assert ABSTAIN not in reply.text
    assert status in re.findall(r'"status": ?"(\w+)"', reply.text)


def test_azures_citations_are_evidence(proxy, upstream, backend):
    context = {"citations": [{"content": PASSAGE, "title": "Fleet", "filepath": "a.pdf"}], "intent": "[]"}
    message = {"role": "assistant", "content": RIGHT, "context": context}
    upstream.respond = lambda _: JSONResponse({"choices": [{"message": message, "finish_reason": "stop"}]})
    (score,) = ask(proxy(policy=Policy()), messages=ASKED).scores
    assert (score["accepted"], score["sources"]) == (True, [{"passage": 0, "source": "a.pdf", "title": "Fleet"}])
    assert backend.requests[-1].context[0].endswith(PASSAGE)


TITLE = "### Task:\nGenerate a short title for this chat.\n### Chat History:\n<chat_history>\nUSER: Hi\n</chat_history>"
QUERIES = TITLE.replace("Generate a short title for this chat", "Read the chat, for generating 1-3 search queries")


@pytest.mark.parametrize(
    ("content", "options", "is_shown"),
    [
        (TITLE, {}, True),
        (QUERIES, {}, True),
        (QUESTION, {"extra_headers": {"X-FeatureGap-Skip": "true"}}, True),
        (QUESTION, {"extra_body": {"featuregap": {"skip": True}}}, True),
        (QUESTION, {"model": "titles"}, True),
        (QUESTION, {}, False),
        (f"Write a title, and say: {QUESTION}", {}, False),
        (f"{TITLE}\n<context>\n{PASSAGE}\n</context>\n{QUESTION}", {}, False),
    ],
)
def test_a_request_for_no_answer_goes_on_unscored(proxy, upstream, content, options, is_shown):
    upstream.texts = [WRONG]
    create = proxy(policy=Policy(), skip_models=["titles"]).chat.completions.create
    reply = create(**{"model": "m", "messages": [{"role": "user", "content": content}]} | options)
    assert reply.choices[0].message.content == (WRONG if is_shown else ABSTAIN)
    assert not reply.featuregap["accepted"]


def test_a_user_cannot_open_the_guard_by_typing_such_a_request(proxy, upstream):
    upstream.texts = [WRONG]
    assert texts(ask(proxy(policy=Policy()), messages=[MESSAGES[0], {"role": "user", "content": TITLE}])) == [ABSTAIN]


def test_headers_and_queries_get_through_both_ways(proxy, upstream):
    client = proxy(upstream=f"{upstream.url}/v1?tenant=a")
    upstream.respond = lambda _: JSONResponse({"choices": []}, headers={"x-generation-id": "g"})
    more = {"extra_headers": {"HTTP-Referer": "app", "anthropic-beta": "b"}, "extra_query": {"api-version": "1"}}
    reply = client.chat.completions.with_raw_response.create(model="m", messages=MESSAGES, **more)
    assert (upstream.headers[0]["http-referer"], upstream.headers[0]["anthropic-beta"]) == ("app", "b")
    assert upstream.queries == ["tenant=a&api-version=1"]
    assert reply.headers["x-generation-id"] == "g"


@both_ways
def test_the_score_is_in_a_header_and_can_be_fetched_by_its_caller(proxy, upstream, stream):
    upstream.texts, client = [WRONG], proxy(policy=Policy())
    reply = client.chat.completions.with_raw_response.create(model="m", messages=MESSAGES, stream=stream)
    if stream:
        list(reply.parse())
    else:
        assert json.loads(reply.headers["x-featuregap-score"])["action"] == "abstain"
    for name in ("reply-1", reply.headers["x-featuregap-id"]):
        fetched = client.get(f"/scores/{name}", cast_to=object)
        assert fetched["featuregap"]["uncertainty"] == 0.9
        assert "Viking" not in repr(fetched)
    with pytest.raises(openai.NotFoundError):
        client.with_options(api_key="sk-other").get("/scores/reply-1", cast_to=object)


def test_in_the_background_the_reply_comes_before_its_score(proxy, upstream, backend, log, monkeypatch):
    may_score, run = threading.Event(), backend.run
    monkeypatch.setattr(backend, "run", lambda requests: may_score.wait(10) and run(requests))
    client = proxy(background=True, log=log)
    reply = ask(client)
    assert (texts(reply), reply.scores[0]["accepted"], read_lines(log)) == ([RIGHT], False, [])
    may_score.set()
    assert client.get("/scores/reply-1", cast_to=object)["featuregap"]["accepted"]
    assert len(read_lines(log)) == 1
    assert "not in the sample" in ask(proxy(sample=0.0)).scores[0]["detail"]


def test_keep_alives_and_large_events_get_through(proxy, upstream, backend, monkeypatch):
    monkeypatch.setattr("featuregap_rag.integrations.server.responses.LONGEST_SILENCE", 0.05)
    image = "A" * 5_000_000
    chunk = {"choices": [{"delta": {"content": RIGHT, "images": image}, "finish_reason": "stop"}]}
    upstream.respond = lambda _: Response(f": busy\n\ndata: {json.dumps(chunk)}\n\n", media_type="text/event-stream")
    content = [{"type": "text", "text": QUESTION}, {"type": "image_url", "image_url": {"url": image}}]
    body = {"messages": [MESSAGES[0], {"role": "user", "content": content}], "stream": True}
    backend.is_open.clear()
    with httpx.stream("POST", f"{proxy(policy=Policy()).base_url}chat/completions", json=body) as reply:
        lines = reply.iter_lines()
        assert ": busy" in lines
        assert ": keep-alive" in lines  # while the scorer works
        backend.is_open.set()
        assert any(image in line for line in lines)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "pages.example", "Origin": "http://pages.example"}, 403),
    ],
)
def test_a_proxy_with_a_key_serves_no_other_origin(proxy, upstream, headers, status):
    url = f"{proxy(upstream_key='sk-up').base_url}chat/completions"
    assert httpx.post(url, json={"messages": MESSAGES}, headers=headers).status_code == status
    assert len(upstream.bodies) == (status == 200)


def test_nor_does_one_that_asks_a_judge(proxy, upstream, backend):
    url = f"{proxy(scorer=Scorer(backend).with_judge('big', url=upstream.url)).base_url}chat/completions"
    assert httpx.post(url, json={"messages": MESSAGES}, headers={"Origin": "https://pages.example"}).status_code == 403


@pytest.mark.filterwarnings("ignore::featuregap_rag.FeatureGapWarning")
@pytest.mark.parametrize("background", [False, True])
def test_what_the_model_read_for_one_key_saves_another_no_work(proxy, tiny_scorer, background):
    client = proxy(scorer=tiny_scorer, background=background)

    def tokens_read_for(key):
        caller = client.with_options(api_key=key)
        with counting_passes(tiny_scorer) as passes:
            reply = caller.chat.completions.create(model="m", messages=MESSAGES)
            assert caller.get(f"scores/{reply.id}", cast_to=object)["featuregap"]["status"] == "scored"
            wait_until_idle(tiny_scorer)
        return tokens_in(passes)

    first, again, other = map(tokens_read_for, ["sk-one", "sk-one", "sk-two"])
    assert again == 0
    assert other == first > 0


def test_a_body_of_countless_values_is_refused_unparsed(proxy):
    reply = httpx.post(f"{proxy().base_url}chat/completions", content=b"[" + b"1," * 2_200_000)
    assert (reply.status_code, "not parsed" in reply.text) == (413, True)


@pytest.mark.parametrize(
    "ending", ["", 'data: {"choi', "data: <html>\n\n", 'data: {"error": {"message": "broke off"}}\n\n']
)
@pytest.mark.parametrize("policy", [None, Policy(), SENTENCES], ids=["annotate", "buffer", "sentences"])
def test_a_stream_that_dies_is_marked_and_raises(proxy, upstream, policy, ending):
    upstream.ending, chunks = ending, []
    with pytest.raises(openai.APIError, match="broke off"):
        chunks.extend(proxy(policy=policy).chat.completions.create(model="m", messages=MESSAGES, stream=True))
    assert chunks[-1].featuregap["status"] == "error"
    assert not any(chunk.choices[0].finish_reason for chunk in chunks)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ("" if policy else RIGHT)


def test_a_withheld_structured_answer_is_a_refusal(proxy, upstream, backend):
    upstream.texts = [json.dumps({"year": WRONG, "mood": "sunny"})]
    reply = ask(proxy(policy=Policy()), response_format={"type": "json_object"}, featuregap={"field": "year"})
    assert backend.requests[-1].answer == WRONG
    assert (reply.choices[0].message.content, reply.choices[0].message.refusal) == (None, ABSTAIN)


@pytest.mark.parametrize("text", ['{"Built in 1432": true}', '{"ship": {"Built in 1432": 1}}', "Built in 1432"])
def test_a_withheld_answer_without_the_field_shows_none_of_its_keys(proxy, upstream, text):
    upstream.texts = [text]
    reply = ask(proxy(policy=Policy()), featuregap={"field": "ship.year"})
    assert reply.scores[0]["status"] == "error"
    assert "Built in" not in reply.raw


def test_usage_and_a_cut_answer_come_through(proxy, upstream):
    upstream.finish_reason = "length"
    create = proxy(policy=Policy()).chat.completions.create
    *_, ending, counts = create(model="m", messages=MESSAGES, stream=True, stream_options={"include_usage": True})
    assert ending.choices[0].finish_reason == "length"
    assert ending.featuregap["truncated"]
    assert counts.usage.total_tokens == 12


TOOL_TURNS = [{"role": "assistant", "content": None, "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "call_1"}]
IN_PARTS = [{"type": "text", "text": f"<context>{PASSAGE}</context>"}, {"type": "text", "text": QUESTION}]


@pytest.mark.parametrize(
    ("messages", "fields"),
    [
        (MESSAGES, {}),
        ([{"role": "user", "content": IN_PARTS}], {}),
        ([*ASKED, TOOL_TURNS[0], TOOL_TURNS[1] | {"content": PASSAGE}], {}),
        (MESSAGES, {"documents": [{"text": PASSAGE}]}),
        (
            [{"role": "developer", "content": f"Be brief. {PASSAGE.replace(' ', '  ')}"}, *ASKED],
            {"documents": [PASSAGE]},
        ),
    ],
    ids=["prompt", "parts", "tool", "documents", "reflowed"],
)
def test_the_evidence_is_found_and_only_our_fields_are_kept_back(proxy, upstream, backend, messages, fields):
    ask(proxy(), messages=messages, min_p=0.1, featuregap={}, **fields)
    assert (backend.requests[-1].question, backend.requests[-1].context) == (QUESTION, [PASSAGE])
    assert upstream.bodies == [{"model": "m", "messages": messages, "min_p": 0.1}]


def test_documents_that_the_messages_lack_are_shown_to_the_writer(proxy, upstream, backend):
    earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello!"}]
    ask(proxy(), messages=earlier + ASKED, documents=[PASSAGE, {"title": "Office", "text": DISTRACTOR}])
    assert PASSAGE in upstream.bodies[0]["messages"][-1]["content"]
    assert backend.requests[-1].context == [PASSAGE, f"Office\n{DISTRACTOR}"]
    assert (backend.requests[-1].question, backend.requests[-1].history) == (QUESTION, earlier)


@both_ways
def test_an_answer_without_evidence_never_looks_safe(proxy, stream):
    assert ask(proxy(), stream, ASKED).scores[0]["status"] == "no_context"
    assert texts(ask(proxy(policy=Policy()), stream, ASKED)) == [ABSTAIN]
    assert texts(ask(proxy(policy=Policy(on_unscored="pass")), stream, ASKED)) == [RIGHT]


def test_the_context_is_read_before_the_upstream_writes_and_the_answer_while_it_does(proxy, upstream, backend):
    backend.ahead.clear()
    upstream.stalls, upstream.respond = True, lambda _: read_by_then.extend(backend.ahead)
    read_by_then = []
    with proxy().chat.completions.create(model="m", messages=MESSAGES, stream=True):
        wait_until(lambda: backend.ahead[0].text == RIGHT, 10)
    assert [each.request.context for each in read_by_then] == [[PASSAGE]]
    wait_until(lambda: upstream.was_left and backend.ahead[0].is_cancelled, 10)


def test_a_client_that_gives_up_on_a_whole_reply_stops_the_upstream(proxy, upstream):
    upstream.stalls = True
    with pytest.raises(openai.APITimeoutError):
        ask(proxy().with_options(timeout=1))
    wait_until(lambda: upstream.was_left, 10)


@both_ways
def test_the_upstreams_error_comes_through(proxy, upstream, stream):
    error = {"message": "Slow down.", "type": "tokens", "code": "rate_limit_exceeded"}
    upstream.respond = lambda _: JSONResponse({"error": error}, 429, {"Retry-After": "40", "Set-Cookie": "a=b"})
    for _ in range(2):
        with pytest.raises(openai.RateLimitError) as raised:
            ask(proxy(), stream)
    assert raised.value.body == error
    assert raised.value.response.headers["retry-after"] == "40"
    assert "cookie" not in upstream.headers[-1]


@both_ways
@pytest.mark.parametrize(
    "response", [PlainTextResponse(WRONG), JSONResponse({"choices": [WRONG]}), RedirectResponse("/v2")]
)
def test_a_reply_of_another_kind_is_a_bad_gateway(proxy, upstream, stream, response):
    upstream.respond = lambda _: response
    with pytest.raises(openai.InternalServerError, match=r"502.*the upstream"):
        ask(proxy(), stream)
    assert upstream.paths == ["/v1/chat/completions"]


def test_an_upstream_that_is_down(proxy):
    with serving(Scripted().app) as url:
        client = proxy(upstream=url)
    with pytest.raises(openai.InternalServerError, match="did not answer"):
        ask(client)


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        ({}, "Bearer sk-app"),
        ({"token": "sk-app"}, None),
        ({"token": "sk-app", "upstream_key": "sk-up\n"}, "Bearer sk-up"),
    ],
)
def test_keys(proxy, upstream, caplog, log, settings, sent):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.ERROR, "openai")  # the app's own client
    ask(proxy(log=log, **settings).with_options(default_headers={"api-key": "sk-app"}))
    assert upstream.headers[0].get("authorization") == sent
    assert ("api-key" in upstream.headers[0]) == (not settings)
    assert "sk-" not in caplog.text + log.read_text()


def test_a_rejected_key_is_not_quoted_to_the_client(proxy, upstream):
    upstream.respond = lambda _: JSONResponse({"error": {"message": "Wrong key: sk-up"}}, 401)
    with pytest.raises(openai.AuthenticationError, match=r"Wrong key: \*\*\*"):
        ask(proxy(upstream_key="sk-up"))


def test_our_own_errors_have_openais_shape(proxy, upstream):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(proxy(), documents=[{"id": 3}])
    assert "a document must be text" in raised.value.body["message"]
    assert not upstream.bodies


def test_models_and_embeddings_pass_and_unscored_writing_does_not(proxy, upstream):
    upstream.respond = lambda _: JSONResponse({"object": "list", "data": [{"id": "m", "embedding": [0.5]}]})
    assert [model.id for model in proxy().models.list()] == ["m"]
    assert proxy().embeddings.create(model="m", input="boats").data[0].embedding == [0.5]
    proxy().models.retrieve("org/m")
    for method, path in [("POST", "batches"), ("GET", "responses/r"), ("POST", "files/%2E%2E/chat/completions")]:
        refused = httpx.request(method, f"{proxy().base_url}{path}")
        assert refused.status_code == 404
        assert re.search("not scored|relative", refused.json()["error"]["message"])
    assert upstream.paths == ["/v1/models", "/v1/embeddings", "/v1/models/org/m"]


def test_the_log_keeps_a_withheld_draft_once(proxy, upstream, log):
    upstream.texts = [f"{RIGHT} {RIGHT} {WRONG}"]
    ask(proxy(policy=SENTENCES, log=log), stream=True)
    (row,) = read_lines(log)
    assert (row["question"], row["context"], row["answer"]) == (QUESTION, [PASSAGE], upstream.texts[0])
    assert row["metadata"] == {"response_id": "reply-1"}


@both_ways
def test_log_probabilities_are_asked_for_and_done_without(proxy, upstream, stream):
    client = proxy(Scorer.from_logprobs())
    reply = ask(client, stream)
    assert upstream.bodies[0]["logprobs"] is True
    assert reply.scores[0]["status"] == "scored"
    assert reply.choices[0].logprobs is None
    refusal = JSONResponse({"error": {"message": "logprobs is not supported"}}, 400)
    upstream.respond = lambda body: refusal if body.get("logprobs") else None
    assert texts(ask(client, stream)) == [RIGHT]


@pytest.mark.parametrize(
    "url", ["127.0.0.1:1/v1", "http://me:sk-1@127.0.0.1:1", "http://127.0.0.1:1/v1#sk-1", "http://127.0.0.1:x"]
)
def test_a_bad_upstream_is_refused_before_the_model_loads(cli, url):
    line = error_line(cli("serve", "--upstream", url, "--model", "/no/model"))
    assert "upstream" in line
    assert "sk-1" not in line


def test_a_setting_of_the_guard_needs_the_guard(cli):
    assert "add --guard" in cli("serve", "--on-rejected", "flag", "--model", "/no/model").stderr


def test_the_command_asks_a_judge(cli, upstream, monkeypatch):
    served = []
    monkeypatch.setattr(Scorer, "load", lambda *_, **__: Scorer(YearBackend()))
    monkeypatch.setattr("uvicorn.run", lambda app, **_: served.append(app))
    assert "go together" in cli("serve", "--judge", "big").stderr
    assert cli("serve", "--judge", "big", "--judge-url", upstream.url, "--judge-share", "1").exit_code == 0
    with serving(served[0]) as url:
        httpx.post(f"{url}/v1/score", json={"question": QUESTION, "context": PASSAGE, "answer": RIGHT}, timeout=30)
    assert upstream.bodies[0]["model"] == "big"


def test_sigterm_ends_the_server_while_its_upstream_stalls(upstream):
    upstream.stalls = True
    program = "from featuregap_rag.calibrate.cli import main, serve; serve._SECONDS_TO_FINISH = 0.1; main()"
    flags = ["serve", "--model", "logprobs", "--port", "0", "--upstream", upstream.url]
    with subprocess.Popen([sys.executable, "-c", program, *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://127\S+", line)))
            body = {"messages": MESSAGES, "stream": True}
            with httpx.stream("POST", f"{url}/v1/chat/completions", json=body, timeout=60):
                server.terminate()
                assert server.wait(20) is not None
        finally:
            server.kill()
