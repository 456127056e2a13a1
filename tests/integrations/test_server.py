import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from llama_index.core.schema import NodeWithScore, TextNode

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations import langchain, llama_index
from featuregap_rag.integrations.server import create_app
from tests.integrations.langchain_parts import PROMPT, Hosted, rag
from tests.support import (
    PASSAGE,
    QUESTION,
    RIGHT,
    counting_passes,
    error_line,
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
    assert theirs == pytest.approx(ours, abs=1e-4) and None not in ours


def test_the_routes(url):
    assert httpx.post(f"{url}/v1/score", json=BODY).json()["mode"] == "reread"
    asked = {"question": QUESTION, "context": [PASSAGE], "max_new_tokens": 3}
    assert httpx.post(f"{url}/v1/answer", json=asked).json()["truncated"]
    assert httpx.get(f"{url}/health").json() == {"status": "ok"}
    assert 'featuregap_requests_total{code="200"}' in httpx.get(f"{url}/metrics").text
    invalid = httpx.post(f"{url}/v1/score", json={"question": QUESTION})
    assert invalid.status_code == 422 and "context" in invalid.json()["detail"]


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
        refused, score = httpx.post(f"{url}/v1/score", json=BODY), Scorer.connect(url).score(QUESTION, PASSAGE, RIGHT)
        release.set()
        assert [each.result().status_code for each in waiting] == [200] * 4
        assert httpx.post(f"{url}/v1/score", json=BODY).status_code == 200
    assert refused.status_code == 429
    assert score.status == "error"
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
    assert [each.uncertainty for each in adapter_scores(remote)] == [
        each.uncertainty for each in adapter_scores(tiny_scorer)
    ]
    chat, llm = (
        langchain.ChatFeatureGap(scorer=remote, max_tokens=4),
        llama_index.FeatureGapLLM(scorer=remote, max_new_tokens=4),
    )
    message = (chat.prompt | chat).invoke({"question": QUESTION, "context": PASSAGE})
    reply = llm.chat(llm.prompt.format_messages(context_str=PASSAGE, query_str=QUESTION))
    assert (
        langchain.get_score(message)
        == llama_index.get_score(reply)
        == tiny_scorer.answer(QUESTION, PASSAGE, max_new_tokens=4)
    )


def test_a_server_that_is_down_gives_errors(tiny_scorer):
    with serving(create_app(tiny_scorer)) as url:
        remote = Scorer.connect(url)
    scores = [*adapter_scores(remote), *remote.stream(QUESTION, PASSAGE)]
    assert [(each.status, each.accepted) for each in scores] == [("error", False)] * 5


def test_the_client_and_the_adapters_import_no_torch(url):
    program = (
        "import sys, featuregap_rag.integrations.llama_index, featuregap_rag.integrations.langchain\n"
        f"score = featuregap_rag.Scorer.connect({url!r}).score('q', 'c', 'a')\n"
        "print(score.status, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["scored", "False"]
