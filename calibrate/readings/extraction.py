"""Readings for a list of tasks, doing only those that the cache lacks."""

from collections.abc import Sequence
from typing import Any

from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.choice import revision_for
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.probe import Probe
from featuregap_rag.text.prompt import Prompt

from ..progress import progress_bar
from .cache import open_cache
from .logprob_reader import LogprobReader
from .reader import Reader
from .stored import from_bytes, key_of, to_bytes

ROWS_AT_ONCE = 64


def open_reader(
    model: Any,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: Any = None,
    ray: bool = False,
    probe: Probe | None = None,
) -> Reader:
    """The model is loaded as it was when `probe` was fitted."""
    if model == LOGPROBS:
        return LogprobReader()
    if ray:
        from .cluster import RayReader

        return RayReader(model, device, dtype, revision_for(model, probe))
    from .local_reader import LocalReader

    return LocalReader(model, tokenizer, device, dtype, revision_for(model, probe))


def extract(reader: Reader, tasks: Sequence[Task], title: str) -> list[Result]:
    """In half precision a row's neighbours move its last digits. So chunks are cut before the cache is consulted and
    each batch is stored whole, and a resumed run forms the batches that the first would have."""
    model_key = reader.facts.key
    keys = [key_of(task, model_key) for task in tasks]
    by_key = dict(zip(keys, tasks, strict=True))
    ordered = sorted(by_key, key=lambda key: (*_place(by_key[key]), key))
    with open_cache() as cache:
        done = {key: from_bytes(stored) for key in ordered if (stored := cache.get(key))}
        chunks = [ordered[start : start + ROWS_AT_ONCE] for start in range(0, len(ordered), ROWS_AT_ONCE)]
        chunks[1:] = sorted(chunks[1:], key=min)  # by digest: in a mixed order, the estimate of the time left holds
        pending = [left for chunk in chunks if (left := {key: by_key[key] for key in chunk if key not in done})]
        with progress_bar(title, len(ordered) - len(done)) as advance:
            for batch in reader.read(pending):
                cache.put({key: to_bytes(result) for key, result in batch.items() if result.status != "error"})
                done |= batch
                advance(len(batch))
    return [done[key] for key in keys]


def _place(task: Task) -> tuple[bool, float, int, str, str]:
    """Tasks that can share a batch come together, the largest first, so that a lack of memory shows at once."""
    assert isinstance(task.prompt, Prompt)
    kind = task.answer is not None, task.sampling.temperature
    return *kind, -len(task.prompt.context), task.prompt.context, task.prompt.question
