"""Puts the routes together behind the gate."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from featuregap_rag import FeatureGapError, Policy, Scorer
from featuregap_rag.backends.judged import JudgedBackend

from .gate import Gate, is_loopback
from .proxy.routes import proxy_routes
from .proxy.upstream import Refused, Upstream
from .responses import error_response
from .scoring import read_ahead_routes, scoring_routes
from .service import Service


def check_address(host: str, token: str | None) -> None:
    if not (is_loopback(host) or token):
        raise FeatureGapError(
            f"serving on {host!r} reaches past this machine, so it needs a token; set FEATUREGAP_TOKEN"
        )


def create_app(
    scorer: Scorer,
    *,
    token: str | None = None,
    max_queue: int = 64,
    max_body_bytes: int | None = None,
    upload_timeout: float = 10.0,
    upstream: str | None = None,
    upstream_key: str | None = None,
    policy: Policy | None = None,
    log: str | os.PathLike[str] | None = None,
    background: bool = False,
    sample: float = 1.0,
    skip_models: Collection[str] = (),
) -> FastAPI:
    """Return the ASGI app of `featuregap serve`.

    Answers are written by the OpenAI-compatible server at `upstream`, or else by the scorer's model. They are guarded
    by `policy`, and only annotated without one. `token` is the bearer token that clients must send, and `upstream_key`
    the key for `upstream`. `max_queue` counts rows, and `upload_timeout` seconds. `skip_models` are not scored.
    """
    service = Service(scorer, max_queue, policy, log, background, sample)
    writer = Upstream(upstream, upstream_key, token) if upstream else None

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(service.setup.background.flush)
        if writer:
            await writer.client.aclose()

    def count_reply(status: int) -> None:
        service.metrics.requests.labels(status).inc()

    app = FastAPI(title="featuregap", docs_url=None, redoc_url=None, lifespan=lifespan)
    asks_a_judge = isinstance(service.backend, JudgedBackend)  # whose calls are paid for as the upstream's are
    holds_a_key = asks_a_judge or bool(writer and writer.holds_a_key)
    app.add_middleware(Gate, token, holds_a_key, max_body_bytes, upload_timeout, service.queue, count_reply)
    app.include_router(scoring_routes(service))
    app.include_router(read_ahead_routes(service))
    app.include_router(proxy_routes(service, writer, skip_models))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return error_response(request.scope["path"], error)

    @app.exception_handler(Refused)
    async def passed_on(_request: Request, error: Refused) -> Response:
        return error.response

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10]]  # no input
        return error_response(request.scope["path"], HTTPException(422, "; ".join(faults)))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
