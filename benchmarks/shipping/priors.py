"""The probes that suit any model: the prior, and the one for a server's log-probabilities."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.calibrate.fitting.adaptation import rescale
from featuregap_rag.calibrate.fitting.first_probes import as_pretrained, fit_shared_claim_head, thinned, without
from featuregap_rag.calibrate.fitting.probes import Recipe, fit_probe
from featuregap_rag.calibrate.readings.curriculum import PORTABLE
from featuregap_rag.calibrate.readings.examples import Example, readings_of, wrong_of
from featuregap_rag.calibrate.readings.extraction import extract
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.logprob_reader import LogprobReader
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.verdict import VERDICTS
from featuregap_rag.score import Writer
from featuregap_rag.signals import claims

from ..models import DEFAULT, OLMO, SMALL, practice_of, shipped

FAMILIES = {DEFAULT: 0.25, SMALL: 0.25, OLMO: 0.1}  # each one's share of the practice set
_TWINS_SHARE = 0.5
_ANY_MODEL = {"model": None, "revision": None, "metrics": {}, "languages": {"en": True}}
# Chosen on the public pretraining and calibration rows, as four models from 135M to 3B answered them.
_VERDICT_SHARE = 0.25
_PERPLEXITY_WEIGHT = 0.5
_THRESHOLD = 0.35  # a capable model is so sure of itself that 0.5 would pass nearly all
_SURPRISE = claims.MEASURE_NAMES.index("surprise")


def priors(models: Sequence[str]) -> list[Probe]:
    """Return the priors that these models' practice readings give: for a model's own answers, and for others'."""
    given, own = _pooled_practice(models)
    head, given, own = fit_shared_claim_head(given, _comparable(own), with_states=False)
    probes = []
    for probe in (_for_own_answers(own), _fitted("other", given)):
        pretrained = as_pretrained(probe, head, **_ANY_MODEL)
        probes.append(replace(pretrained, fingerprint=None))
    return probes


def _for_own_answers(examples: Sequence[Example]) -> Probe:
    """Fit on the practice set, and then weigh the signals as they hold on real documents.

    There a capable model's own faults look little like the twins' that the claim head learned, while its doubt still
    tells. The `question` signal is left out: it takes a long question for a hard one, which holds in practice only.
    """
    probe = _fitted("self", without(examples, ["question"]))
    heads = dict(probe.heads)
    for name in VERDICTS:
        heads[name] = replace(heads[name], weights=_VERDICT_SHARE * heads[name].weights)
    tokens = heads["tokens"]
    weights = tokens.weights.copy()
    weights[0] += _PERPLEXITY_WEIGHT * tokens.scale[0]  # the log of the mean surprise
    heads["tokens"] = replace(tokens, weights=weights)

    linear, _ = rescale(heads, readings_of(examples), wrong_of(examples), folds=[])
    info = probe.info.model_copy(update={"bias": linear.bias, "threshold": _THRESHOLD})
    return replace(probe, heads=linear.heads, info=info)


def logprob_probe(models: Sequence[str]) -> Probe:
    """Return the probe for a server's log-probabilities, fitted on these models' practice readings.

    Twins teach it what the words give away, so they come as from a writer that was sure of every token.
    """
    _, own = _pooled_practice(models)
    own = as_served(own)
    given = as_served(practice_of(SMALL, _TWINS_SHARE).given, is_sure=True)  # of that model, only the tokenizer shows
    head, _, own = fit_shared_claim_head(given, own, with_states=False)
    languages = {}
    for model in models:
        languages |= {code: True for code, reads in shipped(model).info.languages.items() if reads}
    probe = _fitted("self", _comparable(own))
    # A served model errs more confidently than these small ones, so its being sure must not outvote the head.
    in_full = {name: replace(probe.heads[name], weights=np.ones(1, np.float32)) for name in VERDICTS}
    probe = replace(probe, heads={**probe.heads, **in_full})
    return as_pretrained(probe, head, metrics={}, languages=languages)


def as_served(examples: Sequence[Example], is_sure: bool = False) -> list[Example]:
    """Return the examples read anew from nothing but tokens and log-probabilities, as a server would give them."""
    tasks = []
    for example in examples:
        row = replace(example.row, answer=example.answer, logprobs=_tokens(example, is_sure))
        tasks.append(Framing().task(row, ()))
    results = extract(LogprobReader(), tasks, "Reading log-probabilities")
    served = []
    for example, result in zip(examples, results, strict=True):
        if result.reading:
            served.append(replace(example, reading=result.reading))
    return served


def _tokens(example: Example, is_sure: bool) -> list[dict]:
    """Return the answer's tokens with their log-probabilities.

    A reading keeps only the claims' tokens. No signal reads the text between them, which is given as certain.
    """
    chance = random.Random(example.key)
    places = example.reading[claims.PLACES].tolist()
    surprises = example.reading[claims.MEASURES][:, _SURPRISE].tolist()
    tokens = []
    done = 0
    for (_, start, end), surprise in zip(places, surprises, strict=True):
        if end <= done:
            continue
        gap = example.answer[done:start]
        if gap.strip():
            tokens.append({"token": gap, "logprob": 0.0})
            done = start
        if is_sure:
            surprise = chance.random() ** 8
        tokens.append({"token": example.answer[done:end], "logprob": -surprise})
        done = end
    tokens.append({"token": example.answer[done:], "logprob": 0.0})
    return tokens


def _pooled_practice(models: Sequence[str]) -> tuple[list[Example], list[Example]]:
    """Return all the models' readings of the practice set: of the given answers, and of their own."""
    given = []
    own = []
    for model in models:
        practice = practice_of(model, FAMILIES[model])
        given += _named_by(model, practice.given)
        own += thinned(_named_by(model, practice.own))
    return given, own


def _named_by(model: str, examples: Sequence[Example]) -> list[Example]:
    """Return the examples without states, and with the model's name before each id: two models' twins are no pair."""
    named = []
    for example in without(examples, [claims.STATES]):
        row = replace(example.row, id=f"{model} {example.row.id}")
        named.append(replace(example, row=row))
    return named


def _comparable(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with each family's signals on the centre and scale of all, so no fit can tell the weakest."""
    families = np.array([str(example.row.id).partition(" ")[0] for example in examples])
    readings = [dict(example.reading) for example in examples]
    for name in PORTABLE:
        rows = np.array([row for row, reading in enumerate(readings) if name in reading], int)
        values = np.array([readings[row][name] for row in rows])
        for family in np.unique(families[rows]):
            in_family = families[rows] == family
            own_values = values[in_family]
            standard = (own_values - own_values.mean(0)) / (own_values.std(0) + 1e-6)
            rescaled = standard * values.std(0) + values.mean(0)
            for row, value in zip(rows[in_family], rescaled, strict=True):
                readings[row][name] = value
    return [replace(example, reading=reading) for example, reading in zip(examples, readings, strict=True)]


def _fitted(writer: Writer, examples: Sequence[Example]) -> Probe:
    return fit_probe(examples, LogprobReader.facts, Recipe("auto", writer, Framing()), {}, {})[0]
