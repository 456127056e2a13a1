"""Readings for a list of jobs, doing only those that the cache lacks."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from .cache import open_cache
from .jobs import Extracted, Job, ModelFacts
from .progress import progress_bar

JOBS_AT_ONCE = 64


class Reader(Protocol):
    facts: ModelFacts

    def read(self, chunks: Iterable[Sequence[Job]]) -> Iterator[dict[Job, Extracted]]: ...


def open_reader(
    model: Any, tokenizer: Any = None, device: str | None = None, dtype: Any = None, ray: bool = False
) -> Reader:
    if ray:
        from .cluster import RayReader

        return RayReader(model, device, dtype)
    from .local_reader import LocalReader

    return LocalReader(model, tokenizer, device, dtype)


def extract(reader: Reader, jobs: Sequence[Job], title: str) -> list[Extracted]:
    """In half precision a row's neighbours move its last digits. So chunks are cut before the cache is consulted and
    each batch is stored whole, and a resumed run forms the batches that the first would have."""
    model_key = reader.facts.key
    keys = {job: job.key(model_key) for job in jobs}
    # Longest first, so that the time left is never understated.
    ordered = sorted(keys, key=lambda job: (-len(job.context), job.context, job.question, keys[job]))
    with open_cache() as cache:
        done = {job: Extracted.from_bytes(stored) for job in ordered if (stored := cache.get(keys[job]))}
        chunks = [ordered[start : start + JOBS_AT_ONCE] for start in range(0, len(ordered), JOBS_AT_ONCE)]
        pending = [left for chunk in chunks if (left := [job for job in chunk if job not in done])]
        with progress_bar(title, len(ordered) - len(done)) as advance:
            for batch in reader.read(pending):
                cache.put({keys[job]: each.to_bytes() for job, each in batch.items() if each.status != "error"})
                done |= batch
                advance(len(batch))
    return [done[job] for job in jobs]
