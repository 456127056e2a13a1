"""The checker's pass over an answer, as a job for the scheduler."""

import torch

from ..probe.checker import Checker
from ..signals.checker import FAULTS, FEATURES, PLACES, REPLY
from ..signals.reading import Reading
from ..signals.trace import Needs
from .checking.inputs import CheckerInput
from .model import LanguageModel
from .passes import read_steps, read_steps_ahead
from .runs import RecordedToken, Step
from .scheduling.cache import Node
from .scheduling.calls import Job


def check(
    model: LanguageModel, checker: Checker, given: CheckerInput, depth: int, keeps_features: bool = False
) -> Job[Reading]:
    """Return the checker's findings. `depth` is that at which other passes cache the same context, if any do."""
    steps = _steps(checker, given, given.claim_ids + given.end_ids)
    run = yield from read_steps(model, steps, _depth(checker, depth), model.shares_passes(given.length))
    activations = run.activations_until(len(steps))
    states = torch.stack([activations["states", layer].float().cpu() for layer in checker.layers], 1)
    of_claims = states[len(given.question_ids) : -len(given.end_ids)]
    head = model.adapter_of(checker).head
    measures = torch.from_numpy(given.measures)
    reading = {PLACES: given.places, REPLY: head.replies(states[-1:])[0].numpy()}
    if keeps_features:
        reading[FEATURES] = head.features(of_claims, measures).half().numpy()
    else:
        reading[FAULTS] = head.faults(of_claims, measures).numpy()
    return reading


def check_ahead(model: LanguageModel, checker: Checker, given: CheckerInput, depth: int) -> Job[Node | None]:
    """Read into the cache what the check of any answer that begins so will need."""
    return read_steps_ahead(model, _steps(checker, given, given.claim_ids[:-1]), _depth(checker, depth))


def _steps(checker: Checker, given: CheckerInput, answer_ids: list[int]) -> list[Step]:
    needs = Needs(checker.layers, logits=False, checker=checker)
    recorded = [RecordedToken(token, 0, needs) for token in given.question_ids + answer_ids]
    return [*given.context_ids, *recorded]


def _depth(checker: Checker, depth: int) -> int:
    return max(depth, max(checker.layers) + 1)
