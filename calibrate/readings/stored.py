"""How a task is named in the cache, and how its result is kept there."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.signals.checker import FAULTS, FEATURES
from featuregap_rag.text.prompts.prompt import Prompt

_READING_VERSION = 5  # raise it when a stored reading would come out differently


def key_of(task: Task, model_key: str) -> str:
    """Return a digest of all that the task's result depends on."""
    return _key(task, model_key, task.checker.id if task.checker else None)


def shared_key_of(task: Task, model_key: str) -> str:
    """Return a key that stays the same when the checker is tuned, if the task keeps its features; or else its own."""
    if task.checker and task.keeps_features:
        return _key(task, model_key, task.checker.features_id)
    return key_of(task, model_key)


def holds_after_tuning(task: Task, result: Result) -> bool:
    """Tell whether the result may go under the shared key.

    Features stay as they are, but a reply that looks like a refusal is taken for one only if no token is doubted.
    """
    if task.checker is None or FEATURES not in result.reading:
        return False
    undoubted = np.full(len(result.reading[FEATURES]), -np.inf)
    return not task.checker.claims_nothing(result.reading | {FAULTS: undoubted})


def _key(task: Task, model_key: str, checker_id: str | None) -> str:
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
    if checker_id:
        parts += [checker_id, task.prompt.history]
    if task.keeps_features:
        parts.append(FEATURES)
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
