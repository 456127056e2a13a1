"""Errors in the shape that a route's clients read, and streams that stop their source."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, StreamingResponse
from starlette.types import Receive, Scope, Send

_OPENAI_PATHS = ("/v1/chat/completions", "/v1/models", "/v1/embeddings")


def openai_error(message: str, status: int) -> dict[str, dict[str, str | None]]:
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_response(path: str, error: HTTPException) -> JSONResponse:
    if not path.endswith(_OPENAI_PATHS):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    status = 400 if error.status_code == 422 else error.status_code
    return JSONResponse(openai_error(error.detail, status), status, error.headers)


class Stream(StreamingResponse):
    """The gate cancels it when the client leaves. Starlette's own would leave the source to the garbage collector."""

    body_iterator: AsyncGenerator[str, None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.body_iterator):
            await self.stream_response(send)
