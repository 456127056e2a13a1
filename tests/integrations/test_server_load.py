"""The server and its client when they are busy, stalled, left or restarted."""

import asyncio
import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from featuregap_rag import Scorer
from featuregap_rag.integrations.server import create_app
from tests.integrations.server_parts import MESSAGES, YearBackend
from tests.support import PASSAGE, QUESTION, RIGHT, serving, wait_until

BODY = {"question": QUESTION, "context": [PASSAGE], "answer": RIGHT}


@pytest.fixture
def backend():
    return YearBackend()


@pytest.fixture
def url(backend):
    with serving(create_app(Scorer(backend), max_queue=8, upload_timeout=1.5)) as url:
        yield url
        backend.is_open.set()


def has_metric(url, line):
    return line in httpx.get(f"{url}/metrics").text


def test_clients_wait_their_turn(url, backend):
    rows, clients = [(QUESTION, PASSAGE, RIGHT)] * 64, [Scorer.connect(url) for _ in range(4)]
    backend.is_open.clear()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(client.score_batch, rows) for client in clients[:2]]
        calls += [pool.submit(asyncio.run, client.ascore_batch(rows)) for client in clients[2:]]
        wait_until(lambda: has_metric(url, 'featuregap_requests_total{code="429"} 3'))
        backend.is_open.set()
        assert [score.status for call in calls for score in call.result()] == ["scored"] * 256


def test_stalled_uploads_hold_no_place_and_time_out(url):
    opening = b"POST /v1/score HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\n{"
    with ExitStack() as stack, httpx.Client() as client:
        address = "127.0.0.1", httpx.URL(url).port
        stalled = [stack.enter_context(socket.create_connection(address, timeout=30)) for _ in range(8)]
        for each in stalled:
            each.sendall(opening)
        assert client.post(f"{url}/v1/score", json=BODY).status_code == 200
        assert [each.makefile("rb").read().split()[1] for each in stalled] == [b"408"] * 8


@pytest.mark.parametrize(
    ("route", "name"),
    [("score", "context"), ("score", "logprobs"), ("stream", "history"), ("chat/completions", "documents")],
)
def test_token_ids_in_place_of_text_cost_no_more_than_reading_them(url, route, name):
    body = ({"messages": MESSAGES} if "chat" in route else BODY) | {name: [7] * 200_000}
    with httpx.Client() as client:
        request = client.build_request("POST", f"{url}/v1/{route}", json=body)
        tracemalloc.start()
        refused = client.send(request)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert refused.is_client_error
    assert name in refused.text
    assert peak < 20e6  # an error for each would take ten times that


async def test_a_client_that_leaves_stops_the_work(url, backend):
    backend.is_open.clear()
    call = asyncio.create_task(Scorer.connect(url).ascore(**BODY))
    await asyncio.to_thread(wait_until, lambda: has_metric(url, "featuregap_queue_rows 1.0"))
    call.cancel()
    await asyncio.to_thread(wait_until, lambda: has_metric(url, "featuregap_queue_rows 0.0"))
    assert [request.answer for request in backend.cancelled] == [RIGHT]


def test_reading_ahead_reaches_the_server(url, backend):
    with Scorer.connect(url).read_ahead(QUESTION, PASSAGE) as ahead:
        for character in RIGHT:
            ahead.add(character)
        wait_until(lambda: backend.ahead and backend.ahead[0].text == RIGHT)
        assert backend.ahead[0].request.context == [PASSAGE]
        assert not backend.ahead[0].is_cancelled
    wait_until(lambda: backend.ahead[0].is_cancelled)


def test_forgotten_read_aheads_make_room(url, backend):
    with httpx.Client() as client:
        for name in range(10):
            client.post(f"{url}/v1/read-ahead/{name}", json=BODY)
    assert [each.is_cancelled for each in backend.ahead] == [True] * 2 + [False] * 8


def test_the_info_follows_a_server_that_starts_late_and_then_changes_its_probe():
    running = []

    async def front(scope, receive, send):
        """As a load balancer is."""
        if scope["type"] == "http" and running:
            return await running[-1](scope, receive, send)
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 503})
            await send({"type": "http.response.body"})
        return None

    with serving(front) as url:
        remote = Scorer.connect(url)
        assert remote.info.probes["other"].probe_id == "unknown"
        running.append(create_app(Scorer(YearBackend("first"))))
        assert remote.info.probes["other"].probe_id == "first"
        running.append(create_app(Scorer(YearBackend("second"))))
        remote.score(**BODY)
        assert remote.info.probes["other"].probe_id == "second"
