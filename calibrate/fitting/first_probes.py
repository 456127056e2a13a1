"""A model's first probes, from answers that were forced through it and from its own."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.probe import Probe
from featuregap_rag.signals.reading import SIGNALS

from ..readings.examples import Example
from .claim_head import fit_claim_head

_WRONG_SHARE = 0.4  # that a probe expects, until it is calibrated
_LEAST_OF_EACH_CLASS = 30


def judged(
    given: Sequence[Example], own: Sequence[Example], with_states: bool = True
) -> tuple[ClaimHead, list[Example], list[Example]]:
    """One claim head for both writers, and for each the examples to weigh it on, with verdicts from out of fold.

    The head alone judges another writer, whose wording would sway the other signals. A model that is nearly always
    right or always wrong teaches those nothing either, and is then judged like another writer.
    """
    head, verdicts = fit_claim_head([*given, *own], with_states, validate=True)
    examples = [
        replace(each, reading=each.reading | verdict.as_reading())
        for each, verdict in zip([*given, *own], verdicts, strict=True)
    ]
    others, own = thinned(examples[: len(given)]), examples[len(given) :]
    errors = sum(each.wrong for each in own)
    is_telling = min(errors, len(own) - errors) >= _LEAST_OF_EACH_CLASS
    return head, without(others, SIGNALS), own if is_telling else without([*others, *own], SIGNALS)


def without(examples: Sequence[Example], names: Collection[str]) -> list[Example]:
    return [
        replace(each, reading={name: value for name, value in each.reading.items() if name not in names})
        for each in examples
    ]


def as_pretrained(probe: Probe, head: ClaimHead, **info: Any) -> Probe:
    changed = {"calibrated": False, "left_out": {}, "any_prompt": True, **info}
    return replace(probe, claims=head, info=probe.info.model_copy(update=changed))


def thinned(examples: Sequence[Example]) -> list[Example]:
    right, wrong = ([each for each in examples if each.wrong == side] for side in (False, True))
    count = round(len(right) * _WRONG_SHARE / (1 - _WRONG_SHARE))
    return right + [wrong[at] for at in np.random.default_rng(0).permutation(len(wrong))[:count]]
