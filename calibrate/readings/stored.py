"""How a task is named in the cache, and how its result is kept there."""

import json

import safetensors.numpy

from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.text.prompt import Prompt

_READING_VERSION = 5  # raise it when a stored reading would come out differently


def key_of(task: Task, model_key: str) -> str:
    assert isinstance(task.prompt, Prompt)
    asked = [
        task.prompt.messages,
        task.prompt.asked_at,
        task.prompt.shown_at,
        task.answer,
        task.sampling.model_dump(exclude_defaults=True),
    ]
    given = [[each.token, each.logprob] for each in task.logprobs or ()]
    checked = [task.checker.id, task.prompt.history] if task.checker else []
    return digest([model_key, *asked, *given, *checked, task.sources, task.reads, _READING_VERSION])


def to_bytes(result: Result) -> bytes:
    head = json.dumps([result.answer, result.status, result.detail, result.truncated]).encode()
    return head + b"\n" + safetensors.numpy.save(result.reading)


def from_bytes(stored: bytes) -> Result:
    head, _, tensors = stored.partition(b"\n")
    answer, status, detail, truncated = json.loads(head)
    return Result(answer, status, detail, truncated, reading=safetensors.numpy.load(tensors))
