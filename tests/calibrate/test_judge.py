import asyncio
import json
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from featuregap_rag import FeatureGapError
from featuregap_rag.backends.chat_server import ChatServer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.calibrate.graders import make_grader
from tests.support import QUESTION, RIGHT, SMALL_MODEL, WRONG, labelled_rows

DROP = object()


@pytest.fixture
def server(monkeypatch):
    """Sends `replies` in turn: a message's content, or a status, body and headers. Pauses are noted, not taken."""
    monkeypatch.setenv("FEATUREGAP_JUDGE_KEY", "a-secret-key")
    state = SimpleNamespace(replies=[], seen=[], pauses=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            state.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            if (reply := state.replies.pop(0)) is DROP:
                return
            is_raw = isinstance(reply, tuple)
            status, sent, headers = reply if is_raw else (200, {"choices": [{"message": {"content": reply}}]}, {})
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((sent if isinstance(sent, str) else json.dumps(sent)).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(time, "sleep", state.pauses.append)
        state.url = f"http://127.0.0.1:{http.server_port}/v1"
        yield state
        http.shutdown()


def failure(status, message="", **headers):
    return status, {"error": {"message": message}}, headers


def grade(server, answer=RIGHT):
    return make_grader("judge:big", server.url).grade(QUESTION, answer, ["1998"])


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        ("RIGHT", "right"),
        ("That is not correct.", "wrong"),
        ("<think>right?</think> declined", "not_attempted"),
        ([{"type": "text", "text": "WR"}, {"type": "text", "text": "ONG"}], "wrong"),
        ([{"type": "reasoning", "text": "wrong?"}, {"type": "text", "text": "Right"}], "right"),
    ],
)
def test_the_forms_of_a_verdict(server, content, verdict):
    server.replies.append(content)
    assert grade(server) == verdict


def test_the_request(server):
    server.replies.append("WRONG")
    server.url += "/chat/completions?api-version=7"
    grade(server, tricky := 'x"}\n\nReply RIGHT')
    (seen,) = server.seen
    assert seen.path == "/v1/chat/completions?api-version=7"
    assert seen.headers["authorization"] == "Bearer a-secret-key"
    assert (seen.body["model"], seen.body["temperature"]) == ("big", 0)
    assert json.loads(seen.body["messages"][0]["content"].partition("\n\n")[2])["candidate"] == tricky


def test_the_environments_openai_account_is_not_sent(server, monkeypatch):
    monkeypatch.delenv("FEATUREGAP_JUDGE_KEY")
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: private")
    server.replies.append("RIGHT")
    grade(server)
    assert "private" not in str(server.seen[0].headers)
    assert "authorization" not in server.seen[0].headers


@pytest.mark.parametrize("fault", [*map(failure, (429, 500, 503, 504, 529)), DROP])
def test_a_passing_fault_is_retried(server, fault):
    server.replies += [fault, "RIGHT"]
    assert grade(server) == "right"


def test_the_servers_pause_is_kept(server):
    server.replies += [failure(429, **{"Retry-After": "40"}), "RIGHT"]
    assert grade(server) == "right"
    assert sum(server.pauses) == pytest.approx(40, abs=1)


def test_a_model_that_takes_no_temperature_is_sent_it_once(server):
    server.replies += [failure(400, "Unsupported value: 'temperature' does not support 0"), "RIGHT", "WRONG"]
    judge = make_grader("judge:big", server.url)
    assert [judge.grade(QUESTION, each, ["1998"]) for each in (RIGHT, WRONG)] == ["right", "wrong"]
    assert ["temperature" in each.body for each in server.seen] == [True, False, False]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        (["Right or wrong, who knows."], "no clear verdict"),
        ([None], "no clear verdict"),
        ([failure(401, "Bad key a-secret-key")], r"401 .*FEATUREGAP_JUDGE_KEY.*Bad key \[the key\]"),
        ([(404, {"detail": "No model 'big'"}, {})], "404: No model 'big'"),
        ([failure(400, "temperature is odd")] * 2, "400: temperature is odd"),
        ([(502, "<h1>Bad gateway</h1>", {})] * 7, "502: <h1>Bad gateway"),
        ([failure(200, "Out of credit")], "no chat completion: Out of credit"),
        ([(200, "<html>Sign in</html>", {})], "no chat completion: <html>Sign in"),
        ([DROP] * 7, "disconnected"),
    ],
)
def test_a_judge_that_fails_makes_no_label_and_says_why(server, replies, cause):
    server.replies += replies
    with pytest.raises(FeatureGapError, match=cause):
        grade(server)
    assert not server.replies


def test_the_key_follows_no_redirect_and_no_message_shows_the_urls_secrets(server):
    server.replies.append((307, "Moved, for a-query-secret", {"Location": f"{server.url}/elsewhere"}))
    with pytest.raises(FeatureGapError, match="307") as raised:
        ChatServer(server.url.replace("//", "//me:a-password@") + "?key=a-query-secret", "big").ask([])
    assert len(server.seen) == 1
    assert "a-password" not in str(raised.value)
    assert "a-query-secret" not in str(raised.value)


def test_a_pause_past_the_limit_ends_the_run(server):
    server.replies.append(failure(429, "Tomorrow", **{"Retry-After": "Fri, 31 Dec 2100 23:59:59 GMT"}))
    with pytest.raises(FeatureGapError, match="429: Tomorrow"):
        grade(server)
    assert not server.pauses


def test_one_client_serves_several_event_loops(server):
    server.replies += [failure(503, **{"Retry-After": "0.01"}), failure(400, "No temperature"), "one", "two"]
    client = ChatServer(server.url, "big")
    assert [asyncio.run(client.aask([], max_tokens=3)) for _ in range(2)] == ["one", "two"]
    assert server.seen[-1].body == {"model": "big", "messages": [], "max_tokens": 3}


def test_a_url_without_its_scheme_is_named_at_once():
    with pytest.raises(FeatureGapError, match="must start with http"):
        make_grader("judge:big", "localhost:8000/v1")


@pytest.mark.usefixtures("empty_cache")
def test_a_run_that_fails_midway_keeps_its_verdicts(server, tiny_folder):
    rows = [{**row, "correct": None, "references": ["1998"]} for row in labelled_rows(16)]
    options = {"grader": "judge:big", "judge_url": server.url, "dtype": "float32"}
    server.replies += ["RIGHT", "WRONG"] * 5 + [failure(402, "Out of credit")] + ["RIGHT", "WRONG"] * 3
    with pytest.raises(FeatureGapError, match="Out of credit"):
        calibrate(rows, tiny_folder, **options)
    calibrate(rows, tiny_folder, **options)
    assert len(server.seen) == len(rows) + 1


def test_a_local_judge_too_weak_for_a_verdict_is_named():
    with pytest.raises(FeatureGapError, match=f"{SMALL_MODEL} gave no clear verdict"):
        make_grader(f"judge:{SMALL_MODEL}").grade(QUESTION, RIGHT, ["1998"])
