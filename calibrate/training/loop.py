"""One pass over the lessons, on two threads, which can be stopped and resumed."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import accumulate, islice, zip_longest
from pathlib import Path

import torch
from transformers import DynamicCache

from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.text.prompts.prompt import Template

from ..progress import progress_bar
from .batches import Batch, batches_of
from .curriculum import Document, Lesson, Round
from .losses import losses_of, total_loss
from .network import CheckerNetwork

_RECIPE = 1  # raise it when the same documents would give other weights
_ADAPTER_RATE = 3.5e-4
_HEAD_RATE = 1e-3
_WARM_UP_LESSONS = 8
_COOL_DOWN_SHARE = 0.5  # of a round, over which the rates fall to zero
_SAMPLE_BATCHES = 6  # that the head's inputs are standardised by
_THREADS = 2
_SAVE_EVERY = 60.0  # seconds

#: A document's batches, each with the keys and values of its context.
_Prepared = list[tuple[Batch, DynamicCache]]
_Losses = dict[str, list[float]]
#: Called after each lesson, with the number done, the network, and that lesson's losses before it was learned.
Observer = Callable[[int, CheckerNetwork, _Losses], None]


def train_checker(
    model: LanguageModel,
    template: Template,
    rounds: Sequence[Round],
    folder: Path,
    observe: Observer | None = None,
) -> Checker:
    """Train a new checker. It goes on from the last checkpoint in `folder` that lies on its way.

    Each round's last checkpoint is kept.
    """
    lessons = [lesson for lessons in rounds for lesson in lessons]
    rates = [rate for lessons in rounds for rate in _rate_shares(len(lessons))]
    paths = [folder / f"{name}.pt" for name in _checkpoint_names(model, template, lessons, rates)]
    round_ends = {paths[count - 1] for count in accumulate(map(len, rounds))}
    with torch.random.fork_rng(), ThreadPoolExecutor(_THREADS) as pool:
        torch.manual_seed(0)
        trainer = _Trainer(model, template)
        done = max((count for count, path in enumerate(paths, 1) if path.exists()), default=0)
        if done:
            trainer.load(paths[done - 1])
        else:
            trainer.standardise([lesson[0] for lesson in lessons])
        saved_at = time.monotonic()
        outdated = paths[done - 1] if done else None
        with progress_bar("Training the checker", len(lessons) - done) as advance:
            for index, prepared in enumerate(_ahead(trainer.prepare, lessons[done:], pool), done):
                losses = trainer.learn(prepared, rates[index], pool)
                if time.monotonic() - saved_at > _SAVE_EVERY or paths[index] in round_ends:
                    trainer.save(paths[index])
                    if outdated and outdated not in round_ends:
                        outdated.unlink(missing_ok=True)
                    saved_at = time.monotonic()
                    outdated = paths[index]
                if observe:
                    observe(index + 1, trainer.network, losses)
                advance(1)
    return trainer.network.frozen()


def _ahead(
    prepare: Callable[[Document], _Prepared], lessons: Sequence[Lesson], pool: Executor
) -> Iterator[list[_Prepared]]:
    """Yield each lesson's prepared documents, while a free thread prepares the next. That needs no trained weight."""
    waiting = None
    for lesson in lessons:
        started = [pool.submit(prepare, document) for document in lesson]
        if waiting:
            yield [future.result() for future in waiting]
        waiting = started
    if waiting:
        yield [future.result() for future in waiting]


def _rate_shares(count: int) -> list[float]:
    """Return each lesson's share of the full learning rate: rising, level, and then falling."""
    cool_down = count * _COOL_DOWN_SHARE
    return [min((index + 1) / _WARM_UP_LESSONS, 1.0, (count - index) / cool_down) for index in range(count)]


def _checkpoint_names(
    model: LanguageModel, template: Template, lessons: Sequence[Lesson], rates: Sequence[float]
) -> Iterator[str]:
    """Name the state after each lesson by all that led to it, so that a run with more data at its end resumes too."""
    name = digest(
        [_RECIPE, model.fingerprint.digests, model.fingerprint.weights.tobytes().hex(), template.model_dump()]
    )
    for lesson, rate in zip(lessons, rates, strict=True):
        answers = [[answer.row.as_json(), answer.reply] for document in lesson for answer in document]
        name = digest([name, rate, answers])
        yield name


class _Trainer:
    def __init__(self, model: LanguageModel, template: Template) -> None:
        self._model = model
        self._template = template
        self.network = CheckerNetwork(model)
        self._weights = torch.nn.ModuleList([self.network.adapter, self.network.head])
        groups = [{"params": list(part.parameters())} for part in self._weights]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.01)

    @torch.no_grad()
    def standardise(self, documents: Sequence[Document]) -> None:
        batches = (batch for document in documents for batch in self.prepare(document))
        sample = list(islice(batches, _SAMPLE_BATCHES))
        states = torch.cat([self.network.states(batch, context)[batch.scored] for batch, context in sample])
        self.network.head.standardise_by(states, torch.cat([self.network.measures(batch) for batch, _ in sample]))

    def learn(self, documents: Sequence[_Prepared], rate_share: float, pool: Executor) -> _Losses:
        """Take steps with one batch of each document at a time, and return their losses."""
        for group, rate in zip(self._optimiser.param_groups, (_ADAPTER_RATE, _HEAD_RATE), strict=True):
            group["lr"] = rate * rate_share
        seen: _Losses = {}
        for side_by_side in zip_longest(*documents):
            futures = [pool.submit(self._gradients, *batch) for batch in side_by_side if batch]
            gradients, losses = zip(*(future.result() for future in futures), strict=True)
            self._step(gradients)
            for of_batch in losses:
                for name, values in of_batch.items():
                    seen.setdefault(name, []).extend(values)
        return seen

    def _gradients(self, batch: Batch, context: DynamicCache) -> tuple[Sequence[torch.Tensor], _Losses]:
        losses = losses_of(batch, *self.network.judge(batch, context))
        gradients = torch.autograd.grad(total_loss(losses), list(self._weights.parameters()), materialize_grads=True)
        return gradients, {name: values.tolist() for name, values in losses.items()}

    def _step(self, gradients: Sequence[Sequence[torch.Tensor]]) -> None:
        """Add up the batches' gradients, and change the weights."""
        for weight, *parts in zip(self._weights.parameters(), *gradients, strict=True):
            weight.grad = torch.stack(parts).sum(0)
        for part in self._weights:
            torch.nn.utils.clip_grad_norm_(part.parameters(), 1.0)
        self._optimiser.step()

    def save(self, path: Path) -> None:
        unfinished = path.with_suffix(".part")
        torch.save({"weights": self._weights.state_dict(), "optimiser": self._optimiser.state_dict()}, unfinished)
        unfinished.replace(path)

    def load(self, path: Path) -> None:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        self._weights.load_state_dict(stored["weights"])
        self._optimiser.load_state_dict(stored["optimiser"])

    def prepare(self, document: Document) -> _Prepared:
        """Leave out what lies past the model's window, or a sliding layer's, which a tree's mask does not know of."""
        reach = min([self._model.window, *self._model.windows.values()])
        batches = batches_of(document, self._model.encoder, self._template)
        fitting = [batch for batch in batches if len(batch.context_ids) + len(batch.ids) <= reach]
        # A prompt that puts the question first gives each question a context of its own.
        contexts = {tuple(batch.context_ids) for batch in fitting}
        caches = {ids: self.network.read_context(list(ids)) for ids in contexts}
        return [(batch, caches[tuple(batch.context_ids)]) for batch in fitting]
