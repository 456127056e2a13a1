"""Readings for a list of tasks, doing only those that the cache lacks."""

from collections.abc import Mapping, Sequence
from typing import Any

from featuregap_rag.engine.task import Result, Task
from featuregap_rag.probe.choice import revision_for
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.probe import Probe
from featuregap_rag.text.prompts.prompt import Prompt

from ..progress import progress_bar
from .cache import open_cache
from .logprob_reader import LogprobReader
from .reader import Reader
from .stored import from_bytes, holds_after_tuning, key_of, shared_key_of, to_bytes

ROWS_AT_ONCE = 64


def open_reader(
    model: Any,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: Any = None,
    ray: bool = False,
    probe: Probe | None = None,
) -> Reader:
    """Return a reader for the model, which is loaded as it was when `probe` was fitted."""
    if model == LOGPROBS:
        return LogprobReader()
    if ray:
        from .cluster import RayReader

        return RayReader(model, device, dtype, revision_for(model, probe))
    from .local_reader import LocalReader

    return LocalReader(model, tokenizer, device, dtype, revision_for(model, probe))


def extract(reader: Reader, tasks: Sequence[Task], title: str) -> list[Result]:
    """Return each task's result, from the cache or else from the reader. `title` names the progress bar.

    In half precision a row's neighbours move its last digits. So chunks are cut before the cache is consulted and
    each batch is stored whole, and a resumed run forms the batches that the first would have.
    """
    model_key = reader.facts.key
    keys = [key_of(task, model_key) for task in tasks]
    task_by_key = dict(zip(keys, tasks, strict=True))
    results = {}
    with open_cache() as cache:
        for key, task in task_by_key.items():
            stored = cache.get(key) or cache.get(shared_key_of(task, model_key))
            if stored:
                results[key] = from_bytes(stored)

        pending = []
        for chunk in _chunks_of_keys(task_by_key):
            missing = {key: task_by_key[key] for key in chunk if key not in results}
            if missing:
                pending.append(missing)

        with progress_bar(title, len(task_by_key) - len(results)) as advance:
            for batch in reader.read(pending):
                cache.put(_to_store(batch, task_by_key, model_key))
                results.update(batch)
                advance(len(batch))
    return [results[key] for key in keys]


def _to_store(results: Mapping[str, Result], task_by_key: Mapping[str, Task], model_key: str) -> dict[str, bytes]:
    """Return the results as they are stored, by their keys in the cache. An error is not kept."""
    stored = {}
    for key, result in results.items():
        task = task_by_key[key]
        if holds_after_tuning(task, result):
            stored[shared_key_of(task, model_key)] = to_bytes(result)
        elif result.status != "error":
            stored[key] = to_bytes(result)
    return stored


def _chunks_of_keys(task_by_key: Mapping[str, Task]) -> list[list[str]]:
    """Return the keys in chunks of tasks that can share a batch.

    The largest tasks come first, so that a lack of memory shows at once. The other chunks go by digest: in a mixed
    order, the estimate of the time left holds.
    """
    keys = sorted(task_by_key, key=lambda key: (_batching_order(task_by_key[key]), key))
    chunks = [keys[start : start + ROWS_AT_ONCE] for start in range(0, len(keys), ROWS_AT_ONCE)]
    return chunks[:1] + sorted(chunks[1:], key=min)


def _batching_order(task: Task) -> tuple[bool, float, int, str, str]:
    """Return a sort key that puts tasks of one kind together, and within it the longest contexts first."""
    assert isinstance(task.prompt, Prompt)
    is_given = task.answer is not None
    context = task.prompt.context
    return is_given, task.sampling.temperature, -len(context), context, task.prompt.question
