"""The same work on Ray Data, with one model in each actor."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from featuregap_rag.engine.task import Result
from featuregap_rag.errors import FeatureGapError
from featuregap_rag.extras import install_command

from .reader import Chunk, ModelFacts

Work = Callable[[Any], Any]


def map_on_ray(make_work: Callable[[], Work], items: Iterable[Any]) -> Iterator[Any]:
    """Yield what `map(make_work(), items)` would. Ray restarts an actor that dies, and gives it the same item again."""
    ray = _connect()
    import pyarrow

    # Items go to the object store one by one. It spills to disk, and workers need not share our file system.
    blocks = [ray.put(pyarrow.table({"item": [pickle.dumps(item)]})) for item in items]
    if not blocks:
        return
    dataset = ray.data.from_arrow_refs(blocks)
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    resources = ray.cluster_resources()
    kind = "GPU" if resources.get("GPU") else "CPU"
    actor_count = max(1, min(int(resources[kind]), len(blocks)))
    one_for_each_actor = {f"num_{kind.lower()}s": 1}
    results = dataset.map_batches(
        _Actor,
        fn_constructor_args=(make_work,),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=actor_count),
        **one_for_each_actor,
    )
    for row in results.iter_rows():
        result = pickle.loads(row["item"])  # made by our own actors, just below
        if isinstance(result, FeatureGapError):
            raise result
        yield result


class _Actor:
    """Makes its work, which may load a model, when the first item comes."""

    def __init__(self, make_work: Callable[[], Work]) -> None:
        self._make_work = make_work
        self._work: Work | None = None

    def __call__(self, batch: Any) -> Any:
        import pyarrow

        try:  # the user's mistakes go back as values, where Ray would bury them in its own traceback
            if self._work is None:
                self._work = self._make_work()
            results = [self._work(pickle.loads(item)) for item in batch["item"].to_pylist()]
        except FeatureGapError as error:
            results = [error]
        return pyarrow.table({"item": [pickle.dumps(result) for result in results]})


def _connect() -> Any:
    """Return the `ray` module, connected to a cluster."""
    try:
        import ray
        import ray.data
    except ImportError:
        raise FeatureGapError(f"--ray needs Ray; run: {install_command('ray')}") from None
    if not ray.is_initialized():  # RAY_ADDRESS names a cluster; without it, a local one starts
        ray.init(log_to_driver=False, logging_level=logging.WARNING, include_dashboard=False)
        logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray


class RayReader:
    """Does tasks on a `LocalReader` in each actor. The driver loads no model."""

    def __init__(self, model: Any, device: str | None = None, dtype: Any = None, revision: str | None = None) -> None:
        make_work = partial(_reading_work, model, device, dtype)
        (facts,) = map_on_ray(partial(make_work, revision), [None])
        self.facts: ModelFacts = facts
        self._make_work = partial(make_work, self.facts.revision)  # every actor loads the same commit

    def read(self, chunks: Iterable[Chunk]) -> Iterator[dict[str, Result]]:
        return map_on_ray(self._make_work, chunks)


def _reading_work(model: Any, device: str | None, dtype: Any, revision: str | None) -> Work:
    """Load the model, and return a function that gives a chunk's results or, for None, the model's facts."""
    from .local_reader import LocalReader

    reader = LocalReader(model, device=device, dtype=dtype, revision=revision)

    def work(chunk: Chunk | None) -> ModelFacts | dict[str, Result]:
        if chunk is None:
            return reader.facts
        results: dict[str, Result] = {}
        for batch in reader.read([chunk]):
            results.update(batch)
        return results

    return work
