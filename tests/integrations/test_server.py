import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import httpx
import pytest
from llama_index.core.schema import NodeWithScore, TextNode

from featuregap_rag import Policy, Score, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.integrations import langchain, llama_index
from featuregap_rag.integrations.server import create_app
from tests.integrations.langchain_parts import PROMPT, Hosted, rag
from tests.support import (
    PASSAGE,
    QUESTION,
    RIGHT,
    counting_passes,
    error_line,
    labelled_rows,
    serving,
    tiny_model,
    tiny_tokenizer,
    wait_until,
)

BODY = {"question": QUESTION, "context": PASSAGE, "answer": RIGHT}


@pytest.fixture(scope="module")
def url(tiny_scorer):
    with serving(create_app(tiny_scorer, max_body_bytes=20_000)) as url:
        yield url


def test_the_client_gives_what_the_scorer_gives(url, tiny_scorer):
    remote, rows = Scorer.connect(url), [(QUESTION, f"{PASSAGE * 12} {number}", RIGHT) for number in range(70)]
    assert remote.score(QUESTION, PASSAGE, RIGHT) == tiny_scorer.score(QUESTION, PASSAGE, RIGHT)
    assert [*remote.stream(QUESTION, PASSAGE, max_new_tokens=5)] == [
        *tiny_scorer.stream(QUESTION, PASSAGE, max_new_tokens=5)
    ]
    theirs, ours = ([each.uncertainty for each in scorer.score_batch(rows)] for scorer in (remote, tiny_scorer))
    assert theirs == pytest.approx(ours, abs=1e-4)
    assert None not in ours


def test_the_routes(url):
    assert httpx.post(f"{url}/v1/score", json=BODY).json()["mode"] == "reread"
    asked = {"question": QUESTION, "context": [PASSAGE], "max_new_tokens": 3}
    assert httpx.post(f"{url}/v1/answer", json=asked).json()["truncated"]
    assert httpx.get(f"{url}/health").json() == {"status": "ok"}
    assert 'featuregap_requests_total{code="200"}' in httpx.get(f"{url}/metrics").text
    invalid = httpx.post(f"{url}/v1/score", json={"question": QUESTION})
    assert invalid.status_code == 422
    assert "context" in invalid.json()["detail"]


HISTORY = [{"role": "user", "content": "Tell me about the Curlew."}, {"role": "assistant", "content": "It is a boat."}]


def test_a_history_and_a_structured_answer(url, tiny_scorer):
    asked = {"question": "When was it built?", "context": PASSAGE, "history": HISTORY}
    given = asked | {"answer": {"reply": {"text": RIGHT}, "mood": "sunny"}, "field": "reply.text"}
    expected = tiny_scorer.score(**given)
    assert expected.uncertainty != tiny_scorer.score(**given | {"history": None}).uncertainty
    assert httpx.post(f"{url}/v1/score", json=given).json()["uncertainty"] == pytest.approx(expected.uncertainty)
    assert Scorer.connect(url).score(**given).uncertainty == pytest.approx(expected.uncertainty)
    written = httpx.post(f"{url}/v1/answer", json=asked | {"max_new_tokens": 4}).json()
    assert written["uncertainty"] == pytest.approx(tiny_scorer.answer(**asked, max_new_tokens=4).uncertainty)
    assert "needs a role" in httpx.post(f"{url}/v1/score", json=BODY | {"history": ["hello"]}).json()["detail"]


def test_log_probabilities():
    scorer, tokens = Scorer.from_logprobs(), [{"token": f" {word}", "logprob": -0.3} for word in RIGHT.split()]
    expected = scorer.score(**BODY, logprobs=tokens)
    assert expected.status == "scored"
    with serving(create_app(scorer)) as url:
        assert Scorer.connect(url).score(**BODY, logprobs=tokens) == expected
        for form in (tokens, {"content": tokens, "refusal": None}):
            assert Score(**httpx.post(f"{url}/v1/score", json=BODY | {"logprobs": form}).json()) == expected


async def test_the_async_client_gives_what_the_blocking_one_gives(url):
    remote, rows = Scorer.connect(url), [(QUESTION, PASSAGE * 12, RIGHT)] * 33
    assert [each.status for each in await remote.ascore_batch(rows)] == ["scored"] * 33
    events = [event async for event in remote.astream(QUESTION, PASSAGE, max_new_tokens=5)]
    assert events[:-1] == [*remote.stream(QUESTION, PASSAGE, max_new_tokens=5)][:-1]
    assert events[-1].answer == "".join(events[:-1]).strip()


@pytest.mark.parametrize(
    ("sent", "read"),
    [("\ud83d", "\ufffd"), ("\ude00\ud83d", "\ufffd\ufffd"), ("😀", "😀"), ("\\ud83d", "\\ud83d")],
    ids=ascii,
)
def test_half_an_emoji_is_scored(url, sent, read):
    row = BODY | {"context": [PASSAGE + sent], "answer": RIGHT + sent}
    post = partial(httpx.post, headers={"content-type": "application/json"})
    scores = [post(f"{url}/v1/score", content=json.dumps(row)).json()]
    scores += [post(f"{url}/v1/batch", content=json.dumps([row])).json()[0]["score"]]
    assert [(each["status"], each["answer"]) for each in scores] == [("scored", RIGHT + read)] * 2


@pytest.mark.parametrize("content", [b"{", b"[" * 5000, b'{"question": NaN}', b'{"question": "\xff"}'], ids=len)
def test_a_body_that_is_not_json_is_named(url, content):
    refused = httpx.post(f"{url}/v1/score", content=content, headers={"content-type": "application/json"})
    assert refused.status_code == 422
    assert "not JSON" in refused.json()["detail"]


def test_a_large_body_is_refused_with_or_without_a_length(url):
    assert httpx.post(f"{url}/v1/score", json=BODY | {"context": "x" * 30_000}).status_code == 413
    assert httpx.post(f"{url}/v1/score", content=iter([b" " * 15_000] * 2)).status_code == 413
    assert Scorer.connect(url).score(QUESTION, "x" * 30_000, RIGHT).status == "too_long"


def test_waiting_requests_share_a_batch_and_a_full_queue_answers_429():
    model, release = tiny_model(), threading.Event()
    model.register_forward_pre_hook(lambda *_: release.wait(30) and None)
    scorer = Scorer.load(model, tokenizer=tiny_tokenizer())
    with (
        serving(create_app(scorer, max_queue=4)) as url,
        counting_passes(scorer) as passes,
        ThreadPoolExecutor() as pool,
    ):
        waiting = [pool.submit(httpx.post, f"{url}/v1/score", json=BODY, timeout=60) for _ in range(4)]
        wait_until(lambda: "featuregap_queue_rows 4.0" in httpx.get(f"{url}/metrics").text)
        refused = httpx.post(f"{url}/v1/score", json=BODY)
        score = Scorer.connect(url, timeout=0.9).score(QUESTION, PASSAGE, RIGHT)  # too short to wait as it is asked to
        release.set()
        assert [each.result().status_code for each in waiting] == [200] * 4
        assert httpx.post(f"{url}/v1/score", json=BODY).status_code == 200
    assert refused.status_code == 429
    assert score.status == "error"
    assert "429" in score.detail
    assert (
        sum(tokens for _, tokens in passes) < 4 * passes[-1][1]
    )  # five requests, of which three or more were read as one


def test_a_token(tiny_scorer, cli, monkeypatch):
    monkeypatch.delenv("FEATUREGAP_TOKEN", raising=False)
    assert "needs a token" in error_line(cli("serve", "--host", "0.0.0.0", "--model", "/no/model"))
    with serving(create_app(tiny_scorer, token="secret")) as url:
        scores = [
            Scorer.connect(url, token=token).score(QUESTION, PASSAGE, RIGHT) for token in ("secret", "guess", None)
        ]
        assert [each.status for each in scores] == ["scored", "error", "error"]
        assert [httpx.get(f"{url}/{path}").status_code for path in ("health", "metrics")] == [200, 401]


def adapter_scores(scorer):
    seen, nodes = [], [NodeWithScore(node=TextNode(text=PASSAGE))]
    rag().invoke("boats", {"callbacks": [langchain.FeatureGapCallback(scorer, on_score=seen.append)]})
    guarded = langchain.guard(PROMPT | Hosted(), scorer=scorer, policy=Policy(threshold=1))
    return [
        *seen,
        langchain.get_score(guarded.invoke({"question": QUESTION, "context": PASSAGE})),
        llama_index.get_score(
            llama_index.FeatureGapPostprocessor(scorer=scorer).postprocess_nodes(nodes, None, QUESTION)
        ),
        llama_index.get_score(llama_index.FeatureGapEvaluator(scorer).evaluate(QUESTION, RIGHT, [PASSAGE])),
    ]


def test_the_adapters_work_through_it(url, tiny_scorer):
    remote = Scorer.connect(url)
    expected = [score.uncertainty for score in adapter_scores(tiny_scorer)]
    assert [score.uncertainty for score in adapter_scores(remote)] == pytest.approx(expected, abs=1e-4)
    chat, llm = (
        langchain.ChatFeatureGap(scorer=remote, max_tokens=4),
        llama_index.FeatureGapLLM(scorer=remote, max_new_tokens=4),
    )
    message = (chat.prompt | chat).invoke({"question": QUESTION, "context": PASSAGE})
    reply = llm.chat(llm.prompt.format_messages(context_str=PASSAGE, query_str=QUESTION))
    local = tiny_scorer.answer(QUESTION, PASSAGE, max_new_tokens=4)
    for score in (langchain.get_score(message), llama_index.get_score(reply)):
        assert (score.answer, score.status, score.probe_id) == (local.answer, local.status, local.probe_id)
        assert score.uncertainty == pytest.approx(local.uncertainty, abs=1e-5)  # the cache moves the last digits
        assert score.contributions == pytest.approx(local.contributions, abs=1e-5)


def test_a_server_that_is_down_gives_errors(tiny_scorer):
    with serving(create_app(tiny_scorer)) as url:
        remote = Scorer.connect(url)
    scores = [*adapter_scores(remote), *remote.stream(QUESTION, PASSAGE)]
    assert [(each.status, each.accepted) for each in scores] == [("error", False)] * 5


def test_a_prompt_that_was_copied_before_the_server_was_up_becomes_the_servers(tiny_folder, monkeypatch):
    probe = calibrate(labelled_rows(24), tiny_folder, prompt="{context} So: {question}", writer="self").probe
    scorer = Scorer.load(probe=probe, dtype="float32")
    with serving(create_app(scorer)) as url:
        chat = langchain.ChatFeatureGap(scorer=Scorer.connect(url.replace("//", "//me:secret@")), max_tokens=4)
        with monkeypatch.context() as not_up_yet:
            not_up_yet.setattr(httpx.Client, "send", Mock(side_effect=httpx.ConnectError("refused")))
            chain = chat.prompt | chat
            assert "secret" not in chat.scorer.info.model + chat.scorer.score(QUESTION, PASSAGE, RIGHT).detail
        message = chain.invoke({"question": QUESTION, "context": PASSAGE})
    assert langchain.get_score(message) == scorer.answer(QUESTION, PASSAGE, max_new_tokens=4)


def test_the_client_and_the_adapters_import_no_torch(url):
    program = (
        "import sys, featuregap_rag.integrations.llama_index, featuregap_rag.integrations.langchain\n"
        f"score = featuregap_rag.Scorer.connect({url!r}).score('q', 'c', 'a')\n"
        "print(score.status, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["scored", "False"]
