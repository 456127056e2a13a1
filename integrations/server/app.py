"""The routes. Requests that overlap are batched by the scorer itself."""

import ipaddress
import json
import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import anyio
from fastapi import Body, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from pydantic import BaseModel, ConfigDict

from featuregap_rag import FeatureGapError, Score, Scorer
from featuregap_rag.backends.protocol import MAX_ROWS_PER_CALL, ChatRequest, Reply, Request, ScorerInfo
from featuregap_rag.sampling import Sampling
from featuregap_rag.score import Writer
from featuregap_rag.text.passages import passages_of

from .gate import Gate, Queue, busy


class AnswerBody(Sampling):
    question: str
    context: str | list[str]


class ScoreBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    question: str
    context: str | list[str]
    answer: str
    writer: Writer = "other"


def check_address(host: str, token: str | None) -> None:
    try:
        is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = False
    if not (is_loopback or token):
        raise FeatureGapError(
            f"serving on {host!r} reaches past this machine, so it needs a token; set FEATUREGAP_TOKEN"
        )


class _Metrics:
    def __init__(self, queue: Queue) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("featuregap_requests", "POST requests", ["code"], registry=registry)
        self.seconds = Histogram("featuregap_seconds", "Time to score a request, waiting included", registry=registry)
        self._scores = Counter("featuregap_scores", "Scores", ["status", "accepted"], registry=registry)
        tenths = [tenth / 10 for tenth in range(1, 11)]
        self._uncertainty = Histogram("featuregap_uncertainty", "Of scored answers", buckets=tenths, registry=registry)
        Gauge("featuregap_queue_rows", "Rows that wait or run", registry=registry).set_function(lambda: queue.rows)

    def count(self, score: Score) -> None:
        self._scores.labels(score.status, str(score.accepted).lower()).inc()
        if score.uncertainty is not None:
            self._uncertainty.observe(score.uncertainty)


def create_app(
    scorer: Scorer, *, token: str | None = None, max_queue: int = 64, max_body_bytes: int = 2**22
) -> FastAPI:
    backend, queue = scorer._backend, Queue(max_queue)
    metrics, threads = _Metrics(queue), anyio.CapacityLimiter(max_queue)
    app = FastAPI(title="featuregap", docs_url=None, redoc_url=None)
    app.add_middleware(Gate, token, max_body_bytes, queue, lambda code: metrics.requests.labels(code).inc())

    async def run(requests: Sequence[Request | ChatRequest]) -> list[Reply]:
        more = len(requests) - 1  # the gate holds the first row's place
        if queue.rows > 1 and not queue.has_room(more):
            raise busy()
        queue.rows += more
        started = time.monotonic()
        try:
            replies = await anyio.to_thread.run_sync(backend.run, requests, limiter=threads)
        finally:
            queue.rows -= more
        metrics.seconds.observe(time.monotonic() - started)
        for reply in replies:
            metrics.count(reply.score)
        return replies

    @app.exception_handler(RequestValidationError)
    async def invalid(_request: Any, error: RequestValidationError) -> Response:
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10]]  # not the text
        return Response(json.dumps({"detail": "; ".join(faults)}), 422, media_type="application/json")

    @app.post("/v1/answer")
    async def answer(body: AnswerBody) -> Score:
        sampling = Sampling(**body.model_dump(exclude={"question", "context"}))
        request = Request(question=body.question, context=passages_of(body.context), sampling=sampling)
        return (await run([request]))[0].score

    @app.post("/v1/score")
    async def score(body: ScoreBody) -> Score:
        request = Request(context=passages_of(body.context), **body.model_dump(exclude={"context"}))
        return (await run([request]))[0].score

    @app.post("/v1/batch")
    async def batch(
        body: Annotated[list[Request | ChatRequest], Body(min_length=1, max_length=MAX_ROWS_PER_CALL)],
    ) -> list[Reply]:
        return await run(body)

    @app.post("/v1/stream")
    async def stream(body: Request | ChatRequest) -> StreamingResponse:
        def lines() -> Iterator[str]:
            is_generation = isinstance(body, ChatRequest) or body.answer is None
            for event in backend.stream(body) if is_generation else backend.run([body]):
                if isinstance(event, Reply):
                    metrics.count(event.score)
                yield (event.model_dump_json() if isinstance(event, Reply) else json.dumps(event)) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @app.get("/v1/info")
    async def info() -> ScorerInfo:
        return scorer.info

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
