"""Passes a stream of chat chunks on: at once, sentence by sentence, or when it has been judged whole."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from pydantic import BaseModel, ValidationError

from featuregap_rag.score import METADATA_KEY

from ..bodies import Json
from . import chat
from .events import DONE, Event
from .review import Review, metadata_of
from .upstream import BrokenStream


class _Chunk(BaseModel):
    choices: list[chat.Choice] | None = None


class _StreamedChoice:
    """Its methods return the choices to send. `finish_reason` always waits for the score, which it comes with."""

    def __init__(self, index: int, review: Review, hides_logprobs: bool) -> None:
        self._index = index
        self._review = review
        self._hides_logprobs = hides_logprobs
        self._held: list[Json] = []
        self._has_begun = False
        self._calls_tools = False
        self._is_refusal = False
        self.turn = review.turn(index)
        self.finish_reason: str | None = None
        self.is_replaced = False

    async def add(self, reply_id: object, choice: Json) -> list[Json]:
        delta = choice.get("delta") or {}
        piece = chat.take(self.turn.drafts[0], reply_id, choice, delta)
        self.turn.drafts[0].add(piece)
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        self._calls_tools |= chat.has_calls(delta)
        self._is_refusal |= bool(delta.get("refusal"))
        choice = choice | {"index": self._index, "delta": delta, "finish_reason": None}
        if self._hides_logprobs:
            choice["logprobs"] = None
        if not self._review.guards:
            return self._begun([choice])
        if not self._review.flows:
            self._held.append(choice)
            return self._begun([])
        self._held.append(choice | {"delta": {name: value for name, value in delta.items() if name != "content"}})
        passed = await self.turn.arelease(piece) if piece else ""
        return self._begun(self._saying({"content": passed}))

    async def finish(self, error: Json | None) -> list[Json]:
        draft = self.turn.drafts[0]
        has_died = error is not None and not (self.finish_reason or self.turn.has_failed)
        if has_died:
            draft.failure = "the stream broke off before the answer's end"
        verdict = await self._review.decide(self._index, "".join(draft.pieces), self._calls_tools, self._is_refusal)
        self.is_replaced = verdict.is_replaced
        last: Json = {"index": self._index, "delta": {}}
        if verdict.is_replaced:
            choices = []
            for held in self._held:
                choices += self._saying(chat.kept_of_message(held["delta"], self._calls_tools))
                last |= chat.kept_of_choice(held)
            if not has_died:
                choices += self._saying(chat.replacing(verdict, verdict.rest, self._review.asked, self._calls_tools))
        elif self._review.flows:
            choices = [*self._saying({"content": verdict.rest}), *filter(_says_something, self._held)]
        else:
            choices = [*self._held, *self._saying({"content": verdict.notice})]
        reason = self.finish_reason or ("tool_calls" if self._calls_tools else "stop")
        last["finish_reason"] = None if has_died else chat.finish_reason(reason, verdict, self._calls_tools)
        return self._begun([*choices, last | {METADATA_KEY: metadata_of(verdict)}])

    def _saying(self, delta: Json) -> list[Json]:
        return [{"index": self._index, "delta": delta, "finish_reason": None}] if any(delta.values()) else []

    def _begun(self, choices: list[Json]) -> list[Json]:
        """Return the choices with the role first and once, since clients join what they are sent twice."""
        opening = [] if self._has_begun else self._saying({"role": "assistant", "content": ""})
        self._has_begun = True
        for choice in choices:
            choice["delta"] = {name: value for name, value in choice["delta"].items() if name != "role"}
        return opening + choices


class ChatStream:
    def __init__(self, request: chat.Chat, review: Review, hides_logprobs: bool) -> None:
        self._request = request
        self._review = review
        self._hides_logprobs = hides_logprobs
        self._choices: dict[int, _StreamedChoice] = {}
        self._head: Json = {"object": "chat.completion.chunk"}
        self._extras: Json = {}  # under a guard, what stood around the choices waits for the verdicts
        self._usage: Json | None = None
        self._error: Json | None = None

    async def relay(self, chunks: AsyncGenerator[Json | Event, None]) -> AsyncGenerator[Json | Event, None]:
        """Yield the client's chunks and comments, and last `[DONE]` or an error."""
        is_over = False
        why = BrokenStream("it ended early")
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    if isinstance(chunk, Event) and chunk.comment is not None:
                        yield chunk
                        continue
                    if isinstance(chunk, dict):
                        for ready in await self._add(chunk):
                            yield ready
                    is_over = isinstance(chunk, Event) or self._error is not None or self._is_hopeless()
                    if is_over:
                        break
        except BrokenStream as error:
            why = error
        is_finished = self._choices and all(choice.finish_reason for choice in self._choices.values())
        if not (is_over or is_finished):
            self._error = {"message": str(why), "type": "server_error"}
        for ready in await self._finish():
            yield ready
        yield {"error": self._error} if self._error else Event(DONE)

    async def _add(self, chunk: Json) -> list[Json]:
        if chunk.get("error") or chunk.get("type") == "error":
            self._error = chunk.get("error") or chunk
            return []
        try:
            _Chunk.model_validate(chunk)
        except ValidationError:
            raise BrokenStream("an event is no chunk") from None
        self._usage = chunk.pop("usage", None) or self._usage
        self._head |= {name: value for name, value in chat.neutral(chunk).items() if value != ""}
        around = {name: value for name, value in chunk.items() if name not in ("choices", METADATA_KEY, *self._head)}
        if self._review.guards or not chunk.get("choices"):
            self._extras |= around
            around = {}
        ready = []
        for given in chunk.get("choices") or ():
            index = given.get("index", 0)
            if index not in self._choices:
                self._choices[index] = _StreamedChoice(index, self._review, self._hides_logprobs)
            choices = await self._choices[index].add(self._head.get("id"), given)
            ready += [self._head | around | {"choices": [choice]} for choice in choices]
        return ready

    async def _finish(self) -> list[Json]:
        endings = await asyncio.gather(*(choice.finish(self._error) for choice in self._choices.values()))
        extras = {} if any(choice.is_replaced for choice in self._choices.values()) else self._extras
        wants_usage_apart = (self._request.fields.get("stream_options") or {}).get("include_usage")
        if self._usage and not wants_usage_apart:
            extras = extras | {"usage": self._usage}
        ready = []
        for *choices, last in endings:
            ready += [self._head | {"choices": [choice]} for choice in choices]
            ready.append(self._head | extras | {"choices": [last], METADATA_KEY: last[METADATA_KEY]})
        if self._usage and wants_usage_apart:
            ready.append(self._head | {"choices": [], "usage": self._usage})
        return ready

    def _is_hopeless(self) -> bool:
        """Say whether every choice has failed, and no tool call can follow."""
        failures = sum(choice.turn.has_failed for choice in self._choices.values())
        return failures >= self._request.choices and not self._review.asked.may_call_tools


def _says_something(choice: Json) -> bool:
    fields = [value for name, value in choice.items() if name not in ("index", "delta")]
    return any(fields) or any(value for name, value in choice["delta"].items() if name != "role")
