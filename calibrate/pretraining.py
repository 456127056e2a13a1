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
from .data.checks import check_gradable
from .data.documents import facts_in
from .data.files import Data, name_of, read_rows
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
from .readings.curriculum import PracticeExamples, graded_answers, read_held_out_practice, read_practice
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
    examples: Data | None = None,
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

    `documents`, a text file or a folder of them, adds questions on your own text, and `prompt` is your app's.
    `examples`, rows as `calibrate` takes them, train the checker too. `share` of the practice set is used, in that
    share of the time. A run that is stopped goes on where it was.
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
    users_rows = [] if examples is None else _read_examples(examples)
    check_outputs(out, report)

    loading = (model, tokenizer, device, dtype)
    framing = Framing(template, max_new_tokens)
    reader = open_reader(*loading, ray)
    if users_rows and not reader.facts.is_trainable:
        raise FeatureGapError("--examples train a checker, which a recurrent, quantised or peft model cannot have")
    questions = questions_on(facts, reader) if facts else []
    if reader.facts.is_trainable:
        graded = graded_answers(reader, framing, judge, share, users_rows)
        del reader  # training needs its memory
        framing = replace(framing, checker=_checker_for(loading, template, share, questions, graded, ray))
        reader = open_reader(*loading, ray)
    pretrained = first_probes(reader, framing, judge, share, questions, users_rows)
    if out is not None:
        pretrained.save(out, report)
    return pretrained


def _read_examples(examples: Data) -> list[Row]:
    rows = read_rows(examples)
    check_gradable(rows, name_of(examples))
    return rows


def first_probes(
    reader: Reader,
    framing: Framing,
    grader: Grader,
    share: float,
    extra: Sequence[Question] = (),
    examples: Sequence[Row] = (),
) -> Calibration:
    """Read the practice set, and fit the probe for the model's own answers, with the other as its companion."""
    if framing.checker:
        practice = read_held_out_practice(reader, framing, grader, share, extra, examples)
    else:
        practice = read_practice(reader, framing, grader, share, extra)
    return _fit_practice(practice, reader, framing, grader.name, len(examples))


def _fit_practice(
    practice: PracticeExamples, reader: Reader, framing: Framing, grader: str, example_count: int
) -> Calibration:
    check_enough([example.wrong for example in practice.given], " (the rest are past the model's window)")
    directions = _directions(practice, reader, framing)
    trained_on = {"examples": example_count} if example_count else {}
    facts = {"grader": f"the practice set's labels and {grader}", **trained_on}
    recipe = Recipe("auto", "self", framing, directions=directions, claims=framing.checker)
    if framing.checker:
        claims: Any = framing.checker
        other = _fit_for_other_writers(practice.given, reader, framing, directions, trained_on)
        own = practice.own if is_telling(practice.own) else without([*practice.given, *practice.own], SIGNALS)
    else:
        claims, given, own = fit_shared_claim_head(practice.given, practice.own)
        other, _ = fit_examples(given, reader, replace(recipe, writer="other"), facts)
    probe, assessment = fit_examples(own, reader, recipe, facts)
    other = as_pretrained(other, claims, languages=practice.languages | (other.info.languages or {}))
    probe = as_pretrained(probe, claims, languages=practice.languages)
    return Calibration(replace(probe, companion=other), assessment)


def _fit_for_other_writers(
    given: Sequence[Example], reader: Reader, framing: Framing, directions: Directions, facts: dict[str, Any]
) -> Probe:
    """Fit a probe around the framing's checker, on natural answers that it was not trained on."""
    examples = without(given, SIGNALS)  # another writer's wording would sway those
    recipe = Recipe("auto", "other", framing, directions=directions, claims=framing.checker, right_kept=_RIGHT_KEPT)
    probe, _ = fit_examples(examples, reader, recipe, {"grader": "the practice set's labels", **facts})
    return without_idle_signals(probe, examples)


def train_for(
    loading: tuple[Any, ...], template: Template, share: float, extra: Sequence[Row], graded: Sequence[Row]
) -> Checker:
    """Load the model and train its checker."""
    from .training.averaging import train_averaged_checker
    from .training.curriculum import training_rounds
    from .training.network import load_for_training

    rounds = training_rounds(share, extra, graded)
    return train_averaged_checker(load_for_training(*loading), template, rounds, checkpoint_folder())


def _checker_for(
    loading: tuple[Any, ...],
    template: Template,
    share: float,
    questions: Sequence[Question],
    graded: Sequence[Row],
    ray: bool,
) -> Checker:
    extra = list(corrupted_rows([question.row for question in questions]))
    train = partial(train_for, template=template, share=share, extra=extra, graded=graded)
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
