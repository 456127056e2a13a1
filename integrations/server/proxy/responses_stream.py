"""Passes the Responses API's events on: at once, sentence by sentence, or when the response has been judged."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any

from fastapi import HTTPException

from ...evidence import blocks
from ..bodies import Json
from . import items, responses
from .conversations import Conversation
from .events import Event
from .review import Review
from .upstream import BrokenStream, Refused

_OPENINGS = ("response.created", "response.queued", "response.in_progress")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_TEXT_DELTA = "response.output_text.delta"


class ResponseStream:
    def __init__(self, review: Review, conversation: Conversation) -> None:
        self._review = review
        self._conversation = conversation
        self._turn = review.turn(0)
        self._response: Json = {}  # as the stream last stated it
        self._items: dict[int, Json] = {}
        self._held: list[Json] = []
        self._answer_at: int | None = None  # the index of the answer's first message
        self._sent: list[Json] = []  # the items up to that one, once a sentence has been released
        self._can_flow = review.flows
        self._ending: Json | None = None
        self._error: Json | None = None

    async def relay(self, events: AsyncGenerator[Json | Event, None]) -> AsyncGenerator[Json | Event, None]:
        """Yield the client's events, numbered anew, and the upstream's comments."""
        number = 0
        async with aclosing(self._relay(events)) as relayed:
            async for event in relayed:
                if isinstance(event, dict):
                    event = event | {"sequence_number": number}
                    number += 1
                yield event

    async def _relay(self, events: AsyncGenerator[Json | Event, None]) -> AsyncGenerator[Json | Event, None]:
        why = BrokenStream("it ended early")
        try:
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, dict):
                        for ready in await self._add(event):
                            yield ready
                    elif event.comment is not None:
                        yield event
                    if self._ending or self._error or self._is_hopeless:
                        break
        except BrokenStream as error:
            why = error
        if not (self._ending or self._error or self._is_hopeless):
            self._error = _error_event(str(why))
        try:
            for ready in await self._finish() if self._response else ():
                yield ready
        except (Refused, HTTPException):
            self._error = _error_event("the upstream did not store this turn in its conversation")
        if self._error:
            yield self._error

    @property
    def _is_hopeless(self) -> bool:
        """Whether a sentence has failed, and no tool call can follow."""
        return self._turn.has_failed and not self._review.asked.may_call_tools

    async def _add(self, event: Json) -> list[Json]:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            self._error = event
            return []
        if kind in (*_OPENINGS, *_ENDINGS):
            return self._add_state(event)
        index = event.get("output_index")
        if isinstance(event.get("item"), dict) and isinstance(index, int):
            self._items[index] = event["item"]
            self._turn.drafts[0].add_passages(blocks.provider_passages(event["item"]))
        if self._review.guards:
            self._held.append(event)
        released = await self._add_text(event) if kind == _TEXT_DELTA else []
        return released if self._review.guards else [event]

    def _add_state(self, event: Json) -> list[Json]:
        if not isinstance(event.get("response"), dict):
            raise BrokenStream("an event lacks its response")
        self._response = event["response"]
        if event["type"] in _ENDINGS:
            self._ending = event
            return []
        self._conversation.began(str(self._response.get("id")))
        return [event | {"response": self._response | {"output": []}} if self._review.guards else event]

    async def _add_text(self, event: Json) -> list[Json]:
        """Return the events for the sentences that pass. Only the first part of the answer's first message flows."""
        index = event.get("output_index")
        item = self._items.get(index)  # type: ignore[arg-type]
        if item is None or blocks.is_commentary(item):
            return []
        if self._answer_at is None:
            self._answer_at = index
        draft = self._turn.drafts[0]
        draft.add(str(event.get("delta", "")))
        draft.note(event)
        self._can_flow &= index == self._answer_at and not event.get("content_index")
        text = await self._turn.arelease(draft.pieces[-1]) if self._can_flow else ""
        if not text:
            return []
        opening = [] if self._sent else self._open_answer()
        return [*opening, _text_delta(item, index, 0, text)]

    def _open_answer(self) -> list[Json]:
        """Return the events for the items before the answer, without their readable reasoning, and its start."""
        self._sent = [items.blanked(item) for index, item in sorted(self._items.items()) if index <= self._answer_at]  # type: ignore[operator]
        *before, answer = self._sent
        events = [event for index, item in enumerate(before) for event in _item_events(item, index)]
        opened = items.message_saying(answer, "")
        return [*events, _item_added(opened, len(before)), _part_added(opened, len(before), 0)]

    async def _finish(self) -> list[Json]:
        draft = self._turn.drafts[0]
        output = self._response.get("output") if self._ending else None
        if not (isinstance(output, list) and output and all(isinstance(item, dict) for item in output)):
            output = [item for _, item in sorted(self._items.items())]
        response = self._response | {"output": output}
        if self._error:
            draft.failure = "the stream broke off before the answer's end"
            response["status"] = "failed"
        cut_text = None if self._ending else "".join(draft.pieces)
        verdict = await responses.decide(response, self._review, cut_text)
        shown = responses.shown_response(response, verdict, self._review.asked, self._sent)
        shown = await self._conversation.ended(shown, verdict.is_replaced)
        ending = (self._ending or {}) | {"type": f"response.{shown.get('status', 'completed')}", "response": shown}
        if self._error:
            ending["response"] = shown | {"error": {"code": "server_error", "message": str(draft.failure)}}
        elif ending["type"] not in _ENDINGS:
            ending["type"] = (self._ending or {}).get("type", "response.completed")
        if not self._review.guards or self._error:
            return [ending]
        if not (self._sent or verdict.is_replaced or verdict.notice):
            return [*self._held, ending]
        events: list[Json] = []
        for index, item in enumerate(shown["output"]):
            if index >= len(self._sent):
                events += _item_events(item, index)
            elif index == len(self._sent) - 1:
                events += _message_events(item, index, self._turn.released, verdict.rest)
        return [*events, ending]


def _item_events(item: Json, index: int) -> Iterator[Json]:
    """Yield the events that clients build this item from."""
    kind = items.kind_of(item)
    yield _item_added(item, index)
    if kind == "message":
        yield from _message_events(item, index)
        return
    if kind == "function_call":
        place = {"item_id": item.get("id"), "output_index": index}
        arguments = item.get("arguments", "")
        yield {"type": "response.function_call_arguments.delta", **place, "delta": arguments}
        yield {
            "type": "response.function_call_arguments.done",
            **place,
            "arguments": arguments,
            "name": item.get("name"),
        }
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _message_events(item: Json, index: int, released: str = "", rest: str = "") -> Iterator[Json]:
    """Yield the events for a message's parts and its end. Of the first part, `released` was sent already."""
    for part_index, part in enumerate(blocks.blocks_of(item.get("content"))):
        place = {"item_id": item.get("id"), "output_index": index, "content_index": part_index}
        sent = "" if part_index else released
        if not sent:
            yield _part_added(item, index, part_index)
        if part.get("type") == "refusal":
            yield {"type": "response.refusal.delta", **place, "delta": part.get("refusal", "")}
            yield {"type": "response.refusal.done", **place, "refusal": part.get("refusal", "")}
        else:
            text = part.get("text", "")
            yield _text_delta(item, index, part_index, text.removeprefix(sent) if text.startswith(sent) else rest)
            for number, annotation in enumerate(part.get("annotations") or ()):
                added = {"annotation_index": number, "annotation": annotation}
                yield {"type": "response.output_text.annotation.added", **place, **added}
            yield {"type": "response.output_text.done", **place, "text": text, "logprobs": part.get("logprobs") or []}
        yield {"type": "response.content_part.done", **place, "part": part}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _item_added(item: Json, index: int) -> Json:
    empty: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    if items.kind_of(item) in empty:
        item = item | empty[items.kind_of(item)] | {"status": "in_progress"}
    return {"type": "response.output_item.added", "output_index": index, "item": item}


def _part_added(item: Json, index: int, part_index: int) -> Json:
    is_refusal = blocks.blocks_of(item.get("content"))[part_index].get("type") == "refusal"
    (part,) = items.message_saying(item, "", is_refusal)["content"]
    place = {"item_id": item.get("id"), "output_index": index, "content_index": part_index}
    return {"type": "response.content_part.added", **place, "part": part}


def _text_delta(item: Json, index: Any, part_index: int, text: str) -> Json:
    place = {"item_id": item.get("id"), "output_index": index, "content_index": part_index}
    return {"type": _TEXT_DELTA, **place, "delta": text, "logprobs": []}


def _error_event(message: str) -> Json:
    """Return an error event. Clients raise on its `error` field, and the Responses API states the others."""
    error = {"message": message, "code": "server_error", "param": None}
    return {"type": "error", **error, "error": error | {"type": "server_error"}}
