"""Reads rows in one process for each core, with prepacked weights: on two cores, about twice as fast as one process.

The arithmetic is the product's, up to rounding.
"""

import multiprocessing
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache, partial

import torch

from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.calibrate.readings.reader import Chunk
from featuregap_rag.engine.task import Result

_WORKERS = int(os.environ.get("FEATUREGAP_WORKERS", os.cpu_count() or 1))


class ParallelReader:
    def __init__(self, model: str) -> None:
        self._model, self.facts = model, LocalReader(model).facts

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        if _WORKERS == 1:
            yield from (_read(self._model, chunk) for chunk in chunks)
            return
        with ProcessPoolExecutor(_WORKERS, multiprocessing.get_context("spawn")) as pool:
            for done in as_completed([pool.submit(_read, self._model, chunk) for chunk in chunks]):
                yield done.result()


def prepack(module: torch.nn.Module) -> None:
    """oneDNN otherwise lays each matrix out anew in every pass."""
    for layer in module.modules():
        if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.bfloat16 and layer.weight.is_cpu:
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, 256)
            layer.forward = partial(_linear, packed, layer.bias)


def _linear(packed: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")


@cache
def _reader(model: str) -> LocalReader:
    torch.set_num_threads(1)
    reader = LocalReader(model)
    prepack(reader._model.module)
    return reader


def _read(model: str, chunk: Chunk) -> dict[str, Result]:
    return {key: result for batch in _reader(model).read([chunk]) for key, result in batch.items()}
