"""Server-sent events, read from an upstream and written to a client."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Any

DONE = "[DONE]"

_LONGEST_EVENT = 2**26  # bytes; one may hold a whole image


@dataclass(frozen=True)
class Event:
    data: str = ""
    name: str = ""
    comment: str | None = None  # a keep-alive, which has no data


async def read_events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[Event, None]:
    """Yield each whole event and each comment. Only a line feed ends a line, since JSON may hold U+2028."""
    unfinished = bytearray()
    data: list[str] = []
    name = ""
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if size > _LONGEST_EVENT:
            raise ValueError("an event is too large")
        unfinished += chunk
        if b"\n" not in chunk:
            continue
        *lines, unfinished = unfinished.split(b"\n")
        for line in lines:
            text = line.decode(errors="replace").removesuffix("\r")
            field, _, value = text.partition(":")
            if not text:
                if any(data):
                    yield Event("\n".join(data), name)
                data = []
                name = ""
                size = len(unfinished)
            elif not field:
                yield Event(comment=value)
            elif field == "data":
                data.append(value.strip())
            elif field == "event":
                name = value.strip()


def data_event(data: Any, name: str = "") -> str:
    opening = f"event: {name}\n" if name else ""
    return f"{opening}data: {json.dumps(data)}\n\n"


def comment_event(comment: str) -> str:
    return f":{comment}\n\n"
