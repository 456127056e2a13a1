"""What a chain returned, as the answer to score and as a message."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import reduce
from operator import add
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import AddableDict
from pydantic import BaseModel

from featuregap_rag import FeatureGapError
from featuregap_rag.text.answers.structured import answer_text

from .messages import answer_of

_RAW_AND_PARSED = {"raw", "parsed", "parsing_error"}  # from `with_structured_output(include_raw=True)`


def answer_in(output: Any, inputs: Mapping[str, Any]) -> Any:
    """Return the text, or the structured value without the inputs and documents that a chain hands back beside it."""
    if isinstance(output, str):
        return output
    if isinstance(output, AIMessage):
        return answer_of(output)
    if isinstance(output, Mapping) and set(output) == _RAW_AND_PARSED:
        return output["parsed"]
    if isinstance(output, Mapping):
        own = {name: value for name, value in output.items() if not _is_echo(name, value, inputs)}
        return {name: _spoken(value) for name, value in own.items()}
    if output is None or isinstance(output, BaseModel | list | tuple) or is_dataclass(output):
        return output
    raise FeatureGapError(
        f"a guarded chain must return text, a message, a dictionary, a list or a model, not {type(output).__name__}"
    )


def _is_echo(name: str, value: Any, inputs: Mapping[str, Any]) -> bool:
    is_documents = isinstance(value, list) and any(isinstance(item, Document) for item in value)
    return is_documents or (name in inputs and (name == "context" or value == inputs[name]))


def _spoken(value: Any) -> Any:
    last = value[-1] if isinstance(value, list) and value else value
    return str(last.text) if isinstance(last, BaseMessage) else value


def as_message(output: Any, answer: Any) -> AIMessage:
    """Return the output as a message. A structured value goes where LangChain's OpenAI class puts one."""
    if isinstance(output, str):
        return AIMessage(str(output))
    if isinstance(output, AIMessage):
        return output
    return AIMessage(answer_text(answer), additional_kwargs={"parsed": output})


def merged(chunks: Sequence[Any]) -> Any:
    """Return the output that the chunks add up to. A parser's chunks do not add up: each is its whole value."""
    if all(isinstance(chunk, str) for chunk in chunks):
        return "".join(chunks)
    if all(isinstance(chunk, AIMessageChunk) for chunk in chunks):
        return message_chunk_to_message(add_ai_message_chunks(*chunks))
    if all(isinstance(chunk, AddableDict) for chunk in chunks):
        return dict(reduce(add, chunks))
    return chunks[-1]


def values_in(output: Any, depth: int = 6) -> Iterator[Any]:
    """Yield the output and all that is nested in it. Messages and documents stay whole."""
    yield output
    if isinstance(output, BaseModel) and not isinstance(output, BaseMessage | Document):
        output = dict(output)
    if depth and isinstance(output, Mapping | list | tuple):
        for inner in output.values() if isinstance(output, Mapping) else output:
            yield from values_in(inner, depth - 1)
