"""Has `featuregap serve` read a context ahead."""

import threading
import time
import uuid
from collections import deque
from contextlib import suppress
from typing import Any

import httpx

from .protocol import ReadAhead

_SECONDS_BETWEEN_CALLS = 0.1  # the pieces that come meanwhile travel together


class RemoteReadAhead(ReadAhead):
    """A thread sends its news while there is any. It only saves time, so it gives up at the first fault."""

    def __init__(self, client: httpx.Client, request: Any) -> None:
        self._client = client
        self._path = f"v1/read-ahead/{uuid.uuid4().hex}"
        self._lock = threading.Lock()
        self._calls: deque[tuple[str, Any]] = deque()
        self._is_sending = False
        self._is_over = False
        self._send("POST", request)

    def add(self, piece: str) -> None:
        self._send("PATCH", [piece])

    def cancel(self) -> None:
        self._send("DELETE", None)

    def _send(self, method: str, body: Any) -> None:
        with self._lock:
            if self._is_over:
                return
            self._is_over = method == "DELETE"
            if self._calls and self._calls[-1][0] == "PATCH":
                waiting = self._calls.pop()[1]
                body = body and waiting + body
            self._calls.append((method, body))
            if not self._is_sending:
                self._is_sending = True
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        with suppress(httpx.HTTPError, ValueError):  # `_is_sending` then stays set, and no other thread starts
            while call := self._next():
                self._client.request(call[0], self._path, json=call[1]).raise_for_status()
                time.sleep(_SECONDS_BETWEEN_CALLS)

    def _next(self) -> tuple[str, Any] | None:
        with self._lock:
            self._is_sending = bool(self._calls)
            return self._calls.popleft() if self._calls else None
