"""The probes that suit any model: the prior, and the one for a server's log-probabilities."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.calibrate.fitting.first_probes import as_pretrained, fit_shared_claim_head, thinned, without
from featuregap_rag.calibrate.fitting.probes import Recipe, fit_probe
from featuregap_rag.calibrate.readings.curriculum import PORTABLE
from featuregap_rag.calibrate.readings.examples import Example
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
_SURPRISE = claims.MEASURE_NAMES.index("surprise")


def priors(models: Sequence[str]) -> list[Probe]:
    families = [_practice(model) for model in models]
    given, own = ([each for family in families for each in family[side]] for side in (0, 1))
    head, given, own = fit_shared_claim_head(given, _comparable(own), with_states=False)
    probes = (as_pretrained(_fitted(*each), head, **_ANY_MODEL) for each in (("self", own), ("other", given)))
    return [replace(each, fingerprint=None) for each in probes]


def logprob_probe(models: Sequence[str]) -> Probe:
    """Twins teach it what the words give away, so they come as from a writer that was sure of every token."""
    own = as_served([each for model in models for each in _practice(model)[1]])
    given = as_served(practice_of(SMALL, _TWINS_SHARE).given, is_sure=True)  # of that model, only the tokenizer shows
    head, _, own = fit_shared_claim_head(given, own, with_states=False)
    languages = {code: True for model in models for code, reads in shipped(model).info.languages.items() if reads}
    probe = _fitted("self", _comparable(own))
    # A served model errs more confidently than these small ones, so its being sure must not outvote the head.
    in_full = {name: replace(probe.heads[name], weights=np.ones(1, np.float32)) for name in VERDICTS}
    return as_pretrained(replace(probe, heads={**probe.heads, **in_full}), head, metrics={}, languages=languages)


def as_served(examples: Sequence[Example], is_sure: bool = False) -> list[Example]:
    """Read anew from nothing but the tokens and their log-probabilities, as a server would give them."""
    rows = [replace(each.row, answer=each.answer, logprobs=list(_tokens(each, is_sure))) for each in examples]
    results = extract(LogprobReader(), [Framing().task(row, ()) for row in rows], "Reading log-probabilities")
    return [replace(each, reading=read.reading) for each, read in zip(examples, results, strict=True) if read.reading]


def _tokens(example: Example, is_sure: bool) -> list[dict]:
    """A reading keeps the claims' tokens only, and no signal reads the rest."""
    tokens, done, chance = [], 0, random.Random(example.key)
    surprises = example.reading[claims.MEASURES][:, _SURPRISE].tolist()
    for (_, start, end), surprise in zip(example.reading[claims.PLACES].tolist(), surprises, strict=True):
        if end > done:
            gap = example.answer[done:start]
            tokens += [{"token": gap, "logprob": 0.0}] if gap.strip() else []
            text = example.answer[start if gap.strip() else done : end]
            tokens.append({"token": text, "logprob": -(chance.random() ** 8 if is_sure else surprise)})
            done = end
    return [*tokens, {"token": example.answer[done:], "logprob": 0.0}]


def _practice(model: str) -> tuple[list[Example], list[Example]]:
    """Twins of different models are no pair, so ids begin with the model's name."""
    practice = practice_of(model, FAMILIES[model])
    given, own = (
        [replace(each, row=replace(each.row, id=f"{model} {each.row.id}")) for each in without(part, [claims.STATES])]
        for part in (practice.given, practice.own)
    )
    return given, thinned(own)


def _comparable(examples: Sequence[Example]) -> list[Example]:
    """Each family's signals on the centre and scale of all, so that the fit cannot learn which is the weak one."""
    families = np.array([str(each.row.id).partition(" ")[0] for each in examples])
    readings = [dict(each.reading) for each in examples]
    for name in PORTABLE:
        rows = np.array([row for row, reading in enumerate(readings) if name in reading], int)
        values = np.array([readings[row][name] for row in rows])
        for family in np.unique(families[rows]):
            own = families[rows] == family
            standard = (values[own] - values[own].mean(0)) / (values[own].std(0) + 1e-6)
            for row, value in zip(rows[own], standard * values.std(0) + values.mean(0), strict=True):
                readings[row][name] = value
    return [replace(each, reading=reading) for each, reading in zip(examples, readings, strict=True)]


def _fitted(writer: Writer, examples: Sequence[Example]) -> Probe:
    return fit_probe(examples, LogprobReader.facts, Recipe("auto", writer, Framing()), {}, {})[0]
