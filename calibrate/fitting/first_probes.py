"""A model's first probes, from answers that were forced through it and from its own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.linear import ClaimJudge
from featuregap_rag.probe.probe import Probe
from featuregap_rag.signals.reading import SIGNALS
from featuregap_rag.signals.states import PAPER_FEATURES

from ..readings.examples import Example
from .claim_head import fit_claim_head

_WRONG_SHARE = 0.4  # that a probe expects, until it is calibrated
_LEAST_OF_EACH_CLASS = 30
_LEAST_EFFECT = 0.1  # log-odds


def fit_shared_claim_head(
    given: Sequence[Example], own: Sequence[Example], with_states: bool = True
) -> tuple[ClaimHead, list[Example], list[Example]]:
    """Return one claim head for both writers, and the examples for another writer's probe and for the model's own.

    The examples hold verdicts from out of fold. The head alone judges another writer, whose wording would sway the
    other signals. Those signals learn nothing from a model that is nearly always right or always wrong, which is then
    judged like another writer.
    """
    head, verdicts = fit_claim_head([*given, *own], with_states, validate=True)
    examples = []
    for example, verdict in zip([*given, *own], verdicts, strict=True):
        examples.append(replace(example, reading=example.reading | verdict.as_reading()))
    for_other = without(thinned(examples[: len(given)]), SIGNALS)
    for_self = examples[len(given) :]
    if not is_telling(for_self):
        for_self = for_other + without(for_self, SIGNALS)
    return head, for_other, for_self


def is_telling(own: Sequence[Example]) -> bool:
    """Tell whether the model was both right and wrong often enough to fit a probe on its own answers."""
    errors = sum(example.wrong for example in own)
    return min(errors, len(own) - errors) >= _LEAST_OF_EACH_CLASS


def without_idle_signals(probe: Probe, examples: Sequence[Example]) -> Probe:
    """Drop the paper's features if they earned no weight, since reading them costs a second pass over the answer."""
    shares = probe.linear.contributions([example.reading for example in examples])
    idle = {name for name in PAPER_FEATURES if name in shares and shares[name].std() < _LEAST_EFFECT}
    return replace(probe, heads={name: head for name, head in probe.heads.items() if name not in idle})


def without(examples: Sequence[Example], names: Collection[str]) -> list[Example]:
    """Return the examples with these values taken out of their readings."""
    stripped = []
    for example in examples:
        reading = {name: value for name, value in example.reading.items() if name not in names}
        stripped.append(replace(example, reading=reading))
    return stripped


def as_pretrained(probe: Probe, claims: ClaimJudge, **info: Any) -> Probe:
    """Return the probe with `claims`, marked as not calibrated and as valid for any prompt. `info` sets more fields."""
    changed = {"calibrated": False, "left_out": {}, "any_prompt": True, **info}
    return replace(probe, claims=claims, info=probe.info.model_copy(update=changed))


def thinned(examples: Sequence[Example]) -> list[Example]:
    """Return all right examples, and as many wrong ones as a probe with a claim head is to expect."""
    right = [example for example in examples if not example.wrong]
    wrong = [example for example in examples if example.wrong]
    count = round(len(right) * _WRONG_SHARE / (1 - _WRONG_SHARE))
    chosen = np.random.default_rng(0).permutation(len(wrong))[:count]
    return right + [wrong[index] for index in chosen]
