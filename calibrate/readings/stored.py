"""How a task is named in the cache, and how its result is kept there."""

import json
from typing import Any

import safetensors.numpy

from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.text.prompts.prompt import Prompt

_READING_VERSION = 5  # raise it when a stored reading would come out differently


def key_of(task: Task, model_key: str) -> str:
    """Return a digest of all that the task's result depends on."""
    assert isinstance(task.prompt, Prompt)
    parts: list[Any] = [
        model_key,
        task.prompt.messages,
        task.prompt.asked_at,
        task.prompt.shown_at,
        task.answer,
        task.sampling.model_dump(exclude_defaults=True),
    ]
    for token in task.logprobs or ():
        parts.append([token.token, token.logprob])
    if task.checker:
        parts += [task.checker.id, task.prompt.history]
    parts += [task.sources, task.reads, _READING_VERSION]
    return digest(parts)


def to_bytes(result: Result) -> bytes:
    """Return one line of JSON, and then the reading as safetensors."""
    header = json.dumps([result.answer, result.status, result.detail, result.truncated]).encode()
    return header + b"\n" + safetensors.numpy.save(result.reading)


def from_bytes(stored: bytes) -> Result:
    """Return the result that `to_bytes` stored."""
    header, _, tensors = stored.partition(b"\n")
    answer, status, detail, truncated = json.loads(header)
    return Result(answer, status, detail, truncated, reading=safetensors.numpy.load(tensors))
