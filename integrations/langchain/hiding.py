"""Keeps a draft out of the user's streams and checkpoints, while tracers still see its calls."""

import inspect
from functools import cache
from pkgutil import resolve_name
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, CallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.base import AsyncBaseTracer, BaseTracer

from featuregap_rag import FeatureGapError

from .tracker import Tracker

# With these a graph inside a chain would write its draft to the checkpoints and the stream of the graph outside.
CHECKPOINTER_KEY = "__pregel_checkpointer"
STREAM_KEY = "__pregel_stream"

_PRIVATE_KEYS = {
    "langgraph._internal._constants:CONFIG_KEY_CHECKPOINTER": CHECKPOINTER_KEY,
    "langgraph._internal._constants:CONFIG_KEY_STREAM": STREAM_KEY,
}
_PRIVATE_METHODS = (
    "langgraph.pregel._messages:StreamMessagesHandler.tap_output_iter",
    "langchain_core.tracers.event_stream:_AstreamEventsCallbackHandler.tap_output_iter",
    "langchain_core.tracers.log_stream:LogStreamCallbackHandler.tap_output_iter",
)


@cache
def check_private_names() -> None:
    """Raise if LangChain or LangGraph has changed a name by which drafts are hidden."""
    for name in (*_PRIVATE_KEYS, *_PRIVATE_METHODS):
        try:
            value = resolve_name(name)
        except (ImportError, AttributeError):
            value = None
        if value is None or value != _PRIVATE_KEYS.get(name, value):
            raise FeatureGapError(
                f"this release of LangChain or LangGraph has changed {name}, so a rejected draft could reach the user; "
                "upgrade featuregap-rag, or go back to an earlier release of that library"
            )


def is_stream_reader(handler: Any) -> bool:
    """Say whether the handler feeds `astream_events`, `astream_log` or a graph's stream."""
    return hasattr(handler, "tap_output_iter")


def draft_callbacks(config: RunnableConfig, *own: BaseCallbackHandler) -> BaseCallbackManager:
    """Return a draft's callbacks: our own, and the app's that do not stream, under the same parent run."""
    outer = config.get("callbacks")
    if isinstance(outer, BaseCallbackManager):
        manager = outer.copy()
        handlers = outer.inheritable_handlers
    else:
        manager = CallbackManager([])
        handlers = outer or []
    watchers = [handler for handler in handlers if not (is_stream_reader(handler) or isinstance(handler, Tracker))]
    manager.set_handlers([*map(_without_tokens, watchers), *own])
    return manager


def _without_tokens(handler: BaseCallbackHandler) -> Any:
    is_tracer = isinstance(handler, BaseTracer | AsyncBaseTracer | _WithoutTokens)
    takes_tokens = getattr(handler.on_llm_new_token, "__func__", None) is not BaseCallbackHandler.on_llm_new_token
    return _WithoutTokens(handler) if takes_tokens and not is_tracer else handler


class _WithoutTokens:
    """A handler that may pass tokens on to a user. It learns when each came, but not its text."""

    def __init__(self, handler: BaseCallbackHandler) -> None:
        self._handler = handler
        if inspect.iscoroutinefunction(handler.on_llm_new_token):
            self.on_llm_new_token = self._aon_llm_new_token  # type: ignore[method-assign]

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> Any:
        return self._handler.on_llm_new_token("", **run)

    async def _aon_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> Any:
        return await self._handler.on_llm_new_token("", **run)

    def on_stream_event(self, *_event: Any, **_run: Any) -> None:
        """Drop the event, which holds the draft's text too."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler, name)

    def __eq__(self, other: object) -> bool:
        """Equal to its handler, so that LangChain does not add that again from a context variable."""
        return other is self or other is self._handler

    def __hash__(self) -> int:
        return id(self._handler)
