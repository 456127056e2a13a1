"""Conversations that the upstream stores: their evidence, and how a withheld draft is kept out of them."""

import asyncio
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import HTTPException

from ...evidence import Message
from ...recent import Recent
from ..bodies import Json
from . import items
from .upstream import Call, Refused

SEARCH_RESULTS = {"file_search": "file_search_call.results", "web_search": "web_search_call.results"}

_KEPT_BYTES = 2**27
_ITEMS_PER_PAGE = 100
_MOST_PAGES = 100
_ITEMS_PER_POST = 20
_WITH_RESULTS = [("include[]", SEARCH_RESULTS["file_search"])]

_logger = logging.getLogger("featuregap_rag")


@dataclass(frozen=True)
class _Stored:
    messages: Sequence[Message]  # all of the conversation up to and with this response
    previous_id: str | None  # where the upstream goes on from: this response, or the last before it that it may see
    unsent: Sequence[Json]  # the items since then, as the client was shown them
    shown: Json | None  # None until it has been judged


@dataclass(frozen=True)
class _Item:
    item: Json
    replacement: Sequence[Json] | None  # to send in its place, if its response was withheld


class ResponseStore:
    """The latest responses and their items, by caller and id."""

    def __init__(self) -> None:
        self.responses: Recent[_Stored] = Recent(_KEPT_BYTES)
        self.items: Recent[_Item] = Recent(_KEPT_BYTES)

    def shown(self, caller: str, response_id: str) -> Json | None:
        stored = self.responses.get((caller, response_id))
        return stored.shown if stored else None


class Conversation:
    """One request's place in a conversation. `continue_from` must be called first."""

    def __init__(self, store: ResponseStore, caller: str, call: Call, guards: bool) -> None:
        self._store = store
        self._caller = caller
        self._call = call
        self._guards = guards
        self._fields: Json = {}
        self._new_items: list[Json] = []
        self._own_conversation: str | None = None  # one that is written here, and only with what was shown
        self._size = 0
        self.messages: list[Message] = []

    async def continue_from(self, fields: Json, new_items: list[Json]) -> Json:
        """Find the conversation's messages, and return the request as the upstream may see it."""
        known = [self._store.items.get((self._caller, str(item.get("id")))) for item in new_items]
        for item, stored in zip(new_items, known, strict=True):
            if stored and stored.replacement is not None:
                self._new_items += stored.replacement
            else:
                self._new_items.append(item)
        seen = [stored.item if stored else item for item, stored in zip(new_items, known, strict=True)]
        fields = dict(fields)
        earlier: Sequence[Message] = []
        unsent: Sequence[Json] = []
        if fields.get("conversation"):
            earlier, unsent = await self._from_conversation(fields)
        elif fields.get("previous_response_id"):
            earlier, unsent = await self._from_previous(fields)
        if unsent or self._new_items != new_items:
            fields["input"] = [*unsent, *self._new_items]
        self.messages = [*earlier, *await asyncio.to_thread(items.messages_of, seen)]
        self._fields = fields | {"input": [*unsent, *self._new_items]}
        self._size = sum(len(message.text) for message in self.messages) + sum(map(_size_of, self._fields["input"]))
        return fields

    def began(self, response_id: str) -> None:
        """Note that a response has begun. Until it is judged, a request that goes on from it does so without it."""
        if self._guards:
            self._remember(response_id, [], None, is_withheld=True)

    async def ended(self, shown: Json, is_withheld: bool) -> Json:
        """Remember what was shown, make the upstream forget a withheld draft, and return the client's response."""
        response_id = str(shown.get("id"))
        output = shown.get("output") or []
        replacements = items.to_send_back(output)
        for item, replacement in zip(output, replacements, strict=True):
            stored = _Item(item, replacement if is_withheld else None)
            if item.get("id"):
                self._store.items.put((self._caller, str(item["id"])), stored, _size_of(item))
        sent_back = [item for replacement in replacements for item in replacement] if is_withheld else output
        if self._own_conversation:
            shown = shown | {"conversation": {"id": self._own_conversation}}
        self._remember(response_id, sent_back, shown, is_withheld)
        if is_withheld and self._fields.get("store") is not False:
            await self._delete(response_id)
        if self._own_conversation and shown.get("status") != "failed":
            await self._append([*self._new_items, *sent_back])
        return shown

    def _remember(self, response_id: str, sent_back: Sequence[Json], shown: Json | None, is_withheld: bool) -> None:
        messages = [*self.messages, *items.messages_of((shown or {}).get("output") or [])]
        if self._fields.get("store") is False:
            return
        stored = _Stored(messages, response_id, [], shown)
        if is_withheld:
            unsent = [*self._fields["input"], *sent_back]
            stored = _Stored(messages, self._fields.get("previous_response_id"), unsent, shown)
        self._store.responses.put((self._caller, response_id), stored, self._size + _size_of(shown))

    async def _from_previous(self, fields: Json) -> tuple[Sequence[Message], Sequence[Json]]:
        response_id = fields["previous_response_id"]
        stored = self._store.responses.get((self._caller, response_id))
        if stored:
            del fields["previous_response_id"]
            if stored.previous_id:
                fields["previous_response_id"] = stored.previous_id
            return stored.messages, stored.unsent
        try:  # another process made it; had that withheld it, it would have deleted it
            response = await self._call.get(f"responses/{response_id}", _WITH_RESULTS)
            given = await self._list(f"responses/{response_id}/input_items")
        except (Refused, HTTPException):
            return [], []
        return items.messages_of([*given, *(response.get("output") or [])]), []

    async def _from_conversation(self, fields: Json) -> tuple[Sequence[Message], Sequence[Json]]:
        """Under a guard the upstream is given the items and not the conversation, so that it cannot add its draft."""
        conversation = fields["conversation"]
        conversation_id = conversation if isinstance(conversation, str) else conversation["id"]
        earlier = await self._list(f"conversations/{conversation_id}/items")
        if not self._guards:
            return items.messages_of(earlier), []
        del fields["conversation"]
        self._own_conversation = conversation_id
        return items.messages_of(earlier), earlier

    async def _list(self, path: str) -> list[Json]:
        listed: list[Json] = []
        for _ in range(_MOST_PAGES):
            after = [("after", str(listed[-1].get("id")))] if listed else []
            page = await self._call.get(
                path, [("order", "asc"), ("limit", str(_ITEMS_PER_PAGE)), *after, *_WITH_RESULTS]
            )
            listed += page.get("data") or []
            if not page.get("has_more"):
                return listed
        raise HTTPException(400, f"the conversation has more than {_MOST_PAGES * _ITEMS_PER_PAGE:,} items")

    async def _append(self, new_items: list[Json]) -> None:
        for start in range(0, len(new_items), _ITEMS_PER_POST):
            body = {"items": new_items[start : start + _ITEMS_PER_POST]}
            await self._call.post(f"conversations/{self._own_conversation}/items", body)

    async def _delete(self, response_id: str) -> None:
        try:
            await self._call.delete(f"responses/{response_id}")
        except (Refused, HTTPException):
            _logger.warning("the upstream did not delete the withheld response %s", response_id)


def _size_of(value: Json | None) -> int:
    return len(json.dumps(value))
