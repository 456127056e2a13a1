"""Puts the routes together behind the gate."""

import ipaddress
import os

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from featuregap_rag import FeatureGapError, Policy, Scorer

from .chat.routes import chat_routes
from .chat.upstream import Refused, Upstream
from .gate import Gate
from .responses import error_response
from .scoring import read_ahead_routes, scoring_routes
from .service import Service


def check_address(host: str, token: str | None) -> None:
    try:
        is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = False
    if not (is_loopback or token):
        raise FeatureGapError(
            f"serving on {host!r} reaches past this machine, so it needs a token; set FEATUREGAP_TOKEN"
        )


def create_app(
    scorer: Scorer,
    *,
    token: str | None = None,
    max_queue: int = 64,
    max_body_bytes: int = 2**22,
    upload_timeout: float = 10.0,
    upstream: str | None = None,
    upstream_key: str | None = None,
    policy: Policy | None = None,
    log: str | os.PathLike[str] | None = None,
) -> FastAPI:
    """The ASGI app of `featuregap serve`.

    Chat completions are written by the OpenAI-compatible server at `upstream`, or else by the scorer's model. They
    are guarded by `policy`, and only annotated without one. `token` is the bearer token that clients must send, and
    `upstream_key` the key for `upstream`. `max_queue` counts rows, and `upload_timeout` seconds.
    """
    service = Service(scorer, max_queue, log)
    app = FastAPI(title="featuregap", docs_url=None, redoc_url=None)
    count = service.metrics.requests.labels
    app.add_middleware(Gate, token, max_body_bytes, upload_timeout, service.queue, lambda code: count(code).inc())
    app.include_router(scoring_routes(service))
    app.include_router(read_ahead_routes(service))
    app.include_router(chat_routes(service, Upstream(upstream, upstream_key, token) if upstream else None, policy))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return error_response(request.scope["path"], error)

    @app.exception_handler(Refused)
    async def passed_on(_request: Request, error: Refused) -> Response:
        return error.response

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10]]  # not the text
        return error_response(request.scope["path"], HTTPException(422, "; ".join(faults)))

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
