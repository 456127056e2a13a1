"""`pretrain`: a model's first probe, from invented documents that ship with the package."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.choice import DEFAULT_MODEL
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import shipped_probe
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS
from featuregap_rag.signals.reading import SIGNALS
from featuregap_rag.text.prompts.prompt import Template

from .calibration import Calibration, fit_examples
from .data.documents import facts_in
from .data.inputs import PromptSource, read_template
from .data.practice.corruptions import corrupted_rows
from .data.practice.hardening import Question
from .data.rows import Row
from .fitting.first_probes import (
    as_pretrained,
    fit_shared_claim_head,
    is_telling,
    without,
    without_idle_signals,
)
from .fitting.paper import Directions, find_directions
from .fitting.probes import Recipe, check_enough
from .graders import Grader, make_grader
from .readings.asking import questions_on
from .readings.cache import checkpoint_folder
from .readings.cluster import map_on_ray
from .readings.contrasts import contrast_differences
from .readings.curriculum import PracticeExamples, read_held_out_practice, read_practice
from .readings.examples import Example
from .readings.extraction import open_reader
from .readings.framing import Framing
from .readings.reader import Reader
from .saving import check_outputs

_LEAST_SHARE = 0.05
_CONTRASTED_ROWS = 32
_RIGHT_KEPT = 0.9  # of the held-out natural answers, by the threshold for other writers


def pretrain(
    model: Any = DEFAULT_MODEL,
    out: str | os.PathLike[str] | None = None,
    *,
    documents: str | os.PathLike[str] | None = None,
    prompt: PromptSource | None = None,
    share: float = 1.0,
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS,
    grader: str = "match",
    judge_url: str | None = None,
    report: str | os.PathLike[str] | None = None,
    tokenizer: Any = None,
    device: str | None = None,
    dtype: Any = None,
    ray: bool = False,
) -> Calibration:
    """Train a checker for any model, and fit probes for its own answers and another writer's, with no rows of yours.

    `documents`, a text file or a folder of them, adds questions on your own text, and `prompt` is your app's. `share`
    of the practice set is used, in that share of the time. A run that is stopped goes on where it was.
    """
    if not _LEAST_SHARE <= share <= 1:
        raise FeatureGapError(f"--share lies between {_LEAST_SHARE} and 1, not {share:g}")
    if max_new_tokens < 1:
        raise FeatureGapError("--max-new-tokens must be at least 1")
    if model == LOGPROBS:
        raise FeatureGapError("pretraining needs a local model; fit a probe for log-probabilities with `calibrate`")
    template = read_template(prompt)
    judge = make_grader(grader, judge_url)
    facts = [] if documents is None else facts_in(documents)
    check_outputs(out, report)

    loading = (model, tokenizer, device, dtype)
    questions = questions_on(facts, open_reader(*loading, ray)) if facts else []
    checker = _checker_for(loading, template, share, questions, ray)
    reader = open_reader(*loading, ray)
    framing = Framing(template, max_new_tokens, checker=checker)
    pretrained = first_probes(reader, framing, judge, share, questions)
    if out is not None:
        pretrained.save(out, report)
    return pretrained


def first_probes(
    reader: Reader, framing: Framing, grader: Grader, share: float, extra: Sequence[Question] = ()
) -> Calibration:
    """Read the practice set, and fit the probe for the model's own answers, with the other as its companion.

    A checker judges other writers. It has not seen this model's own mistakes, as a claim head has, so the one that
    ranks those better judges the model's own answers.
    """
    plain = replace(framing, checker=None)

    def with_claim_head() -> Calibration:
        return fit_practice(read_practice(reader, plain, grader, share, extra), reader, plain, grader.name)

    if not framing.checker:
        return with_claim_head()
    held_out = read_held_out_practice(reader, framing, grader, share, extra)
    checked = fit_practice(held_out, reader, framing, grader.name)
    if not is_telling(held_out.own):
        return checked
    best = max(checked, with_claim_head(), key=lambda fitted: fitted.probe.info.metrics["auroc"])
    return replace(best, probe=replace(best.probe, companion=checked.probe.companion))


def fit_practice(practice: PracticeExamples, reader: Reader, framing: Framing, grader: str) -> Calibration:
    """Fit the probe for the model's own answers, with the one for other writers as its companion."""
    check_enough([example.wrong for example in practice.given], " (the rest are past the model's window)")
    directions = _directions(practice, reader, framing)
    facts = {"grader": f"the practice set's labels and {grader}"}
    recipe = Recipe("auto", "self", framing, directions=directions, claims=framing.checker)
    if framing.checker:
        claims: Any = framing.checker
        other = _fit_for_other_writers(practice.given, reader, framing, directions)
        own = practice.own if is_telling(practice.own) else without([*practice.given, *practice.own], SIGNALS)
    else:
        claims, given, own = fit_shared_claim_head(practice.given, practice.own)
        other, _ = fit_examples(given, reader, replace(recipe, writer="other"), facts)
    probe, assessment = fit_examples(own, reader, recipe, facts)
    other = as_pretrained(other, claims, languages=practice.languages | (other.info.languages or {}))
    probe = as_pretrained(probe, claims, languages=practice.languages)
    return Calibration(replace(probe, companion=other), assessment)


def _fit_for_other_writers(given: Sequence[Example], reader: Reader, framing: Framing, directions: Directions) -> Probe:
    """Fit a probe around the framing's checker, on natural answers that it was not trained on."""
    examples = without(given, SIGNALS)  # another writer's wording would sway those
    recipe = Recipe("auto", "other", framing, directions=directions, claims=framing.checker, right_kept=_RIGHT_KEPT)
    probe, _ = fit_examples(examples, reader, recipe, {"grader": "the practice set's labels"})
    return without_idle_signals(probe, examples)


def train_for(loading: tuple[Any, ...], template: Template, share: float, extra: Sequence[Row] = ()) -> Checker | None:
    """Load the model and train its checker. Return None for a model that cannot have one."""
    from .training.curriculum import training_rounds
    from .training.loop import train_checker
    from .training.network import load_for_training

    model = load_for_training(*loading)
    if model is None:
        return None
    return train_checker(model, template, training_rounds(share, extra), checkpoint_folder())


def _checker_for(
    loading: tuple[Any, ...], template: Template, share: float, questions: Sequence[Question], ray: bool
) -> Checker | None:
    extra = list(corrupted_rows([question.row for question in questions]))
    train = partial(train_for, template=template, share=share, extra=extra)
    if not ray:
        return train(loading)
    (checker,) = map_on_ray(lambda: train, [loading])
    return checker


def _directions(practice: PracticeExamples, reader: Reader, framing: Framing) -> Directions:
    """Return the paper's three, which cost five passes a row unless they ship for this model."""
    if shipped := shipped_probe(reader.facts.fingerprint, "paper", "self"):
        return shipped.directions
    examples = practice.plainly_asked[:_CONTRASTED_ROWS]
    return find_directions(contrast_differences(examples, reader, framing), range(len(examples)))
