"""The scoring routes, for any client and for `Scorer.connect`. Requests that overlap are batched by the scorer."""

import json
from collections import OrderedDict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException

from featuregap_rag import Score
from featuregap_rag.backends.protocol import MAX_ROWS_PER_CALL, ReadAhead, Reply, ScorerInfo

from .bodies import AnswerBody, ChatRowBody, Few, JsonRoute, RowBody, ScoreBody
from .responses import Stream
from .service import Service

_MOST_CHARACTERS_AHEAD = 100_000


def scoring_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/v1", route_class=JsonRoute)
    scorer = service.scorer
    metrics = service.metrics

    @routes.post("/answer")
    async def answer(body: AnswerBody) -> Score:
        with metrics.seconds.time():
            score = await scorer.aanswer(**dict(body))
        return await service.note(body.question, body.context, score, "self", history=body.history)

    @routes.post("/score")
    async def score(body: ScoreBody) -> Score:
        with metrics.seconds.time():
            score = await scorer.ascore(**dict(body))
        known = {"history": body.history, "logprobs": body.logprobs}
        return await service.note(body.question, body.context, score, body.writer, **known)

    @routes.post("/batch")
    async def batch(
        body: Annotated[list[RowBody | ChatRowBody], Body(min_length=1, max_length=MAX_ROWS_PER_CALL)],
    ) -> list[Reply]:
        with service.queue.holding(len(body), held=1), metrics.seconds.time():
            replies = await service.backend.arun(body)
        for reply in replies:
            metrics.count(reply.score)
        return replies

    @routes.post("/stream")
    async def stream(body: RowBody | ChatRowBody) -> Stream:
        def line(event: str | Reply) -> str:
            if isinstance(event, Reply):
                metrics.count(event.score)
            # In ASCII, since clients also break lines at characters such as U+2028.
            return json.dumps(event.model_dump(mode="json") if isinstance(event, Reply) else event) + "\n"

        async def lines() -> AsyncGenerator[str, None]:
            if isinstance(body, RowBody) and body.answer is not None:
                yield line(*await service.backend.arun([body]))
                return
            async with aclosing(service.backend.astream(body)) as events:
                async for event in events:
                    yield line(event)

        return Stream(lines(), media_type="application/x-ndjson")

    @routes.get("/info")
    async def info() -> ScorerInfo:
        return scorer.info

    return routes


def read_ahead_routes(service: Service) -> APIRouter:
    """Return the routes for reading ahead. A client may never come back, so the oldest handle makes room."""
    routes = APIRouter(prefix="/v1/read-ahead", route_class=JsonRoute)
    handles: OrderedDict[str, tuple[ReadAhead, int]] = OrderedDict()  # with the characters that it was given

    @routes.post("/{name}", status_code=204)
    async def start(name: str, body: RowBody) -> None:
        await cancel(name)
        if len(handles) >= service.queue.capacity:
            await cancel(next(iter(handles)))
        handles[name] = service.backend.read_ahead(body.model_copy(update={"answer": body.answer or ""})), 0

    @routes.patch("/{name}", status_code=204)
    async def add(name: str, pieces: Annotated[Few[str], Body()]) -> None:
        if name not in handles:
            raise HTTPException(404, "nothing is being read ahead under this name")
        (handle, length) = handles[name]
        text = "".join(pieces)
        if length + len(text) > _MOST_CHARACTERS_AHEAD:
            raise HTTPException(413, f"at most {_MOST_CHARACTERS_AHEAD:,} characters of an answer are read ahead")
        handles[name] = handle, length + len(text)
        handle.add(text)

    @routes.delete("/{name}", status_code=204)
    async def cancel(name: str) -> None:
        if name in handles:
            handles.pop(name)[0].cancel()

    return routes
