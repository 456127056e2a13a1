"""A server under load on loopback, and 10,000 calls on a tiny model: `python -m benchmarks.cost.load`."""

import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx

from featuregap_rag import Scorer
from featuregap_rag.integrations.server import create_app
from tests.support import serving, tiny_model, tiny_tokenizer

from .. import store
from ..models import MEDIUM
from .timing import ANSWER, QUESTION, process_megabytes, seconds

_REQUESTS, _QUEUE = 16, 8


def served(url: str, clients: int) -> dict[str, Any]:
    def call(number: int) -> tuple[int, float]:
        context = f"Boat {number} left the quay at {number} in a fresh wind, with {number * 9} passengers. " * 8
        started = time.perf_counter()
        body = {"question": QUESTION, "context": context, "max_new_tokens": 24}
        return client.post(f"{url}/v1/answer", json=body).status_code, time.perf_counter() - started

    with httpx.Client(timeout=600) as client, ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        replies = list(pool.map(call, range(_REQUESTS)))
        taken = time.perf_counter() - started
    codes = Counter(code for code, _ in replies)
    latency = statistics.median(waited for code, waited in replies if code == 200)
    return {
        "clients": clients,
        "answered": codes[200],
        "refused": codes[429],
        "rate": codes[200] / taken,
        "latency": latency,
    }


def main() -> None:
    tiny, sizes = Scorer.load(tiny_model(), tokenizer=tiny_tokenizer(), cache_bytes=2**24), []
    for number in range(1, 10_001):
        context = f"Boat {number} left the quay."
        score = (
            tiny.score(QUESTION, context, "It left.")
            if number % 4
            else tiny.answer(QUESTION, context, max_new_tokens=2)
        )
        assert score.status != "error"
        if number in (1_000, 10_000):
            sizes.append({"calls": number, "megabytes": process_megabytes()})
    store.save("calls", sizes)
    scorer = Scorer.load(MEDIUM)
    store.save("refusal", [{"seconds": seconds(lambda: scorer.score(QUESTION, "word " * 4_000_000, ANSWER))}])
    with serving(create_app(scorer, max_queue=_QUEUE)) as url:
        store.save("server", [served(url, clients) for clients in (1, _QUEUE, 2 * _QUEUE)])


if __name__ == "__main__":
    main()
