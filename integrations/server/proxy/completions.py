"""`/v1/completions`, whose prompt and choices are translated to and from a chat's."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from fastapi import HTTPException

from ...evidence import EvidenceRule, Message, read_message
from ..bodies import Json
from .asked import checked, for_the_writer, read_asked, unshown_documents
from .chat import Chat, ChoicesBody
from .events import Event

# LlamaIndex's way of writing a chat as one prompt, and ChatML.
_SPEAKER = re.compile(r"^(?:<\|im_start\|>)?(system|user|assistant|tool)(?:: ?|\n|\Z)", re.MULTILINE)
_END_OF_TURN = "<|im_end|>"


def read_completion(rule: EvidenceRule, fields: Any) -> Chat:
    body = checked(ChoicesBody, fields)
    prompt = fields.get("prompt")
    if isinstance(prompt, list) and len(prompt) == 1:
        prompt = prompt[0]
    if not isinstance(prompt, str) or fields.get("echo"):
        raise HTTPException(400, "to be scored, a completion needs one `prompt` as text, and no `echo`")
    messages = _messages_in(prompt)
    asked = read_asked(rule, body, messages, wants_json=False)
    fields = for_the_writer(fields)
    if opening := unshown_documents(body, messages):
        fields["prompt"] = opening + prompt
    return Chat(fields, asked, body.n or 1)


def _messages_in(prompt: str) -> list[Message]:
    before, *parts = _SPEAKER.split(prompt)
    roles = parts[::2]
    if before.strip() or roles[-1:] != ["assistant"]:
        return [read_message("user", prompt)]
    texts = [text.strip().removesuffix(_END_OF_TURN) for text in parts[1::2]]
    return [read_message(role, text) for role, text in zip(roles[:-1], texts, strict=False)]


def as_chat(reply: Json, part: str) -> Json:
    """Return a completion or a chunk with each choice's text in its `message` or `delta`."""
    if not isinstance(reply.get("choices"), list):
        return reply
    return reply | {"choices": [_chat_choice(choice, part) for choice in reply["choices"]]}


def from_chat(reply: Json) -> Json:
    if "choices" not in reply:
        return reply
    return reply | {"object": "text_completion", "choices": [_text_choice(choice) for choice in reply["choices"]]}


async def chunks_as_chat(chunks: AsyncGenerator[Json | Event, None]) -> AsyncGenerator[Json | Event, None]:
    async with aclosing(chunks):
        async for chunk in chunks:
            yield as_chat(chunk, "delta") if isinstance(chunk, dict) else chunk


def _chat_choice(choice: Any, part: str) -> Any:
    if not isinstance(choice, dict):
        return choice
    choice = dict(choice)
    choice[part] = {"content": choice.pop("text", None)}
    logprobs = choice.get("logprobs")
    if isinstance(logprobs, dict) and logprobs.get("tokens"):
        pairs = zip(logprobs["tokens"], logprobs.get("token_logprobs") or (), strict=False)
        choice["logprobs"] = logprobs | {"content": [{"token": token, "logprob": value} for token, value in pairs]}
    return choice


def _text_choice(choice: Json) -> Json:
    choice = dict(choice)
    part = choice.pop("message", None) or choice.pop("delta", {})
    logprobs = choice.get("logprobs")
    if logprobs and "tokens" in logprobs:
        logprobs = {name: value for name, value in logprobs.items() if name != "content"}
    return choice | {"text": part.get("content") or "", "logprobs": logprobs}
