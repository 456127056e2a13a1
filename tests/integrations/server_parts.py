"""A backend that knows one wrong year, and an upstream that says what a test tells it to."""

import asyncio
import json
import re
import threading

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse

from featuregap_rag import Score
from featuregap_rag.backends.protocol import Backend, Reply, ScorerInfo
from featuregap_rag.score import ProbeLabel, Sentence, Source
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE
from tests.integrations.literal import Ahead
from tests.support import PASSAGE, QUESTION

MESSAGES = [{"role": "system", "content": f"Context:\n{PASSAGE}"}, {"role": "user", "content": QUESTION}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "search", "arguments": "{}"}}


class YearBackend(Backend):
    """Rejects an answer with 1432 in it. Its async form waits while `is_open` is clear."""

    def __init__(self, probe_id="years", **info):
        self._probe = ProbeLabel(probe_id=probe_id, threshold=0.5, calibrated=True)
        self._info = {"model": "years", "window": 999, "max_new_tokens": 9, "supports_tools": True} | info
        self.requests, self.ahead, self.cancelled, self.is_open = [], [], [], threading.Event()
        self.is_open.set()

    @property
    def info(self):
        return ScorerInfo(template=DEFAULT_TEMPLATE, probes={"self": self._probe, "other": self._probe}, **self._info)

    def run(self, requests):
        self.requests += requests
        return [self.reply(request) for request in requests]

    async def arun(self, requests):
        try:
            while not self.is_open.is_set():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.cancelled += requests
            raise
        return self.run(requests)

    def stream(self, request):
        yield from self.run([request])

    def read_ahead(self, request):
        self.ahead.append(Ahead(request))
        return self.ahead[-1]

    def reply(self, request):
        if not (answer := request.answer).strip():
            return Reply(score=self._probe.unscored("empty_answer", "the answer is empty", "reread"))
        if not request.context:
            status = "refused" if answer == "Let me search." else "no_context"
            return Reply(score=self._probe.unscored(status, "the context is empty", "reread", answer))
        value = 0.9 if "1432" in answer else 0.1
        claim = Sentence(start=0, end=len(answer), uncertainty=value, source=Source(passage=0, start=4, end=10))
        verdict = {"uncertainty": value, "accepted": value < 0.5, "sentences": [claim], **dict(self._probe)}
        return Reply(score=Score(answer=answer, status="scored", mode="reread", **verdict))


class Scripted:
    """Writes `texts`, one a choice, and quotes each in every field where some server does."""

    def __init__(self):
        self.app = FastAPI()
        self.app.add_route("/{path:path}", self._handle, ["GET", "POST"])
        self.reset()

    def reset(self):
        self.texts, self.calls, self.finish_reason = [], [], "stop"
        self.respond = None  # gives another response to a body, or None
        self.ending = None  # in place of a stream's end: the text to send before it closes
        self.stalls, self.was_left = False, False
        self.bodies, self.headers, self.paths, self.queries = [], [], [], []

    async def _handle(self, request: Request):
        body = await request.json() if request.method == "POST" else None
        self.bodies.append(body), self.headers.append(request.headers), self.paths.append(request.url.path)
        self.queries.append(request.url.query)
        if self.respond and (response := self.respond(body)):
            return response
        if body.get("stream"):
            return StreamingResponse(self._events(body), media_type="text/event-stream")
        if self.stalls:
            self.was_left = (await request.receive())["type"] == "http.disconnect"
        choices = [self._choice(at, "message", text, self.calls) for at, text in enumerate(self.texts)]
        choices = [each | {"finish_reason": self.finish_reason} for each in choices]
        return JSONResponse(self._around("chat.completion", choices) | {"usage": _USAGE})

    async def _events(self, body):
        pieces = [(place, at, word) for at, text in enumerate(self.texts) for place, word in enumerate(_words(text))]
        for _, at, word in sorted(pieces):
            yield self._event([self._choice(at, "delta", word, [])])
        if self.calls:
            yield self._event([{"index": 0, "delta": {"tool_calls": [each | {"index": 0} for each in self.calls]}}])
        if self.stalls:
            try:
                await asyncio.sleep(30)
            finally:
                self.was_left = True
        if self.ending is not None:
            yield self.ending
            return
        for at in range(len(self.texts)):
            yield self._event([{"index": at, "delta": {}, "finish_reason": self.finish_reason}])
        if body.get("stream_options"):
            yield self._event([], usage=_USAGE)
        yield "data: [DONE]\n\n"

    def _event(self, choices, **more):
        return f"data: {json.dumps(self._around('chat.completion.chunk', choices) | more, ensure_ascii=False)}\r\n\r\n"

    def _around(self, kind, choices):
        return {"id": "reply-1", "object": kind, "created": 1, "model": "m", "choices": choices, "verbose": self.texts}

    def _choice(self, index, kind, text, calls):
        part = {"role": "assistant", "content": text, "reasoning_content": text} | (
            {"tool_calls": calls} if calls else {}
        )
        tokens = [{"token": word, "logprob": -0.1, "top_logprobs": []} for word in _words(text)]
        return {"index": index, kind: part | {"quotes": text}, "logprobs": {"content": tokens}, "stop_text": text}


_USAGE = {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12}


def _words(text):
    return re.findall(r"\s*\S+", text or "")
