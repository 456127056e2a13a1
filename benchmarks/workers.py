"""Reads rows in one process for each core, which is faster than one process on all of them."""

import multiprocessing
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache

import torch

from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.calibrate.readings.reader import Chunk
from featuregap_rag.engine.task import Result

_WORKERS = int(os.environ.get("FEATUREGAP_WORKERS", os.cpu_count() or 1))


class ParallelReader:
    def __init__(self, model: str, dtype: str | None = None) -> None:
        self._model = model
        self._dtype = dtype
        self.facts = LocalReader(model, dtype=dtype).facts

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        """Yield each chunk's results, in the order in which they are finished."""
        if _WORKERS == 1:
            for chunk in chunks:
                yield _read(self._model, self._dtype, chunk)
            return
        with ProcessPoolExecutor(_WORKERS, multiprocessing.get_context("spawn")) as pool:
            futures = [pool.submit(_read, self._model, self._dtype, chunk) for chunk in chunks]
            for done in as_completed(futures):
                yield done.result()


@cache
def _reader(model: str, dtype: str | None) -> LocalReader:
    """Return this process's reader, which runs on one thread."""
    torch.set_num_threads(1)
    return LocalReader(model, dtype=dtype)


def _read(model: str, dtype: str | None, chunk: Chunk) -> dict[str, Result]:
    results: dict[str, Result] = {}
    for batch in _reader(model, dtype).read([chunk]):
        results |= batch
    return results
