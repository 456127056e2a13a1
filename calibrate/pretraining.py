"""`pretrain`: a model's first probe, from invented documents that ship with the package."""

import os
from dataclasses import replace
from typing import Any

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.probe.choice import DEFAULT_MODEL
from featuregap_rag.probe.fingerprint import LOGPROBS
from featuregap_rag.probe.store import shipped_probe
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS

from .calibration import Calibration, fit_examples
from .data.documents import facts_in
from .data.inputs import PromptSource, read_template
from .fitting.first_probes import as_pretrained, judged
from .fitting.paper import Directions, find_directions
from .fitting.probes import Recipe, check_enough
from .graders import make_grader
from .readings.asking import questions_on
from .readings.contrasts import contrast_differences
from .readings.curriculum import Lessons, take_lessons
from .readings.extraction import open_reader
from .readings.framing import Framing
from .readings.reader import Reader
from .saving import check_outputs

_LEAST_SHARE = 0.05
_CONTRASTED_ROWS = 32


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
    """Fit a probe for any model, its own answers and another writer's, with no rows of yours.

    `documents`, a text file or a folder of them, adds questions on your own text, and `prompt` is your app's. `share`
    of the practice set is used, in that share of the time. A run that is stopped goes on where it was.
    """
    if not _LEAST_SHARE <= share <= 1:
        raise FeatureGapError(f"--share lies between {_LEAST_SHARE} and 1, not {share:g}")
    if max_new_tokens < 1:
        raise FeatureGapError("--max-new-tokens must be at least 1")
    if model == LOGPROBS:
        raise FeatureGapError("pretraining needs a local model; fit a probe for log-probabilities with `calibrate`")
    framing, judge = Framing(read_template(prompt), max_new_tokens), make_grader(grader, judge_url)
    facts = [] if documents is None else facts_in(documents)
    check_outputs(out, report)

    reader = open_reader(model, tokenizer, device, dtype, ray)
    lessons = take_lessons(reader, framing, judge, share, questions_on(facts, reader))
    pretrained = fit_lessons(lessons, reader, framing, judge.name)
    if out is not None:
        pretrained.save(out, report)
    return pretrained


def fit_lessons(lessons: Lessons, reader: Reader, framing: Framing, grader: str) -> Calibration:
    """The probe for the model's own answers, with the one for other writers as its companion."""
    check_enough([each.wrong for each in lessons.given], " (the rest are past the model's window)")
    head, given, own = judged(lessons.given, lessons.own)
    directions = _directions(lessons, reader, framing)
    facts = {"grader": f"the practice set's labels and {grader}"}
    other, _ = fit_examples(given, reader, Recipe("auto", "other", framing, directions=directions), facts)
    probe, assessment = fit_examples(own, reader, Recipe("auto", "self", framing, directions=directions), facts)
    probe, other = (as_pretrained(each, head, languages=lessons.languages) for each in (probe, other))
    return Calibration(replace(probe, companion=other), assessment)


def _directions(lessons: Lessons, reader: Reader, framing: Framing) -> Directions:
    """The paper's three, which cost five passes a row unless they ship for this model."""
    if shipped := shipped_probe(reader.facts.fingerprint, "paper", "self"):
        return shipped.directions
    examples = lessons.plainly_asked[:_CONTRASTED_ROWS]
    return find_directions(contrast_differences(examples, reader, framing), range(len(examples)))
