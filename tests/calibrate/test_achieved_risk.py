"""From grouped rows to a probe, and on to the risk that it achieves on fresh ones."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit

from featuregap_rag import FeatureGapError
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting import assessment
from featuregap_rag.calibrate.fitting.metrics import resamples
from featuregap_rag.calibrate.fitting.probes import Recipe, fit_probe
from featuregap_rag.calibrate.readings.examples import Example, readings_of, wrong_of
from featuregap_rag.calibrate.readings.framing import Framing

MODEL = SimpleNamespace(name="invented", depth=1, fingerprint=None, revision=None)


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr(assessment, "resamples", lambda groups: resamples(groups, 2))


def grouped(chance, groups, size, noise=0):
    """A group's rows share their label, and nearly their signal."""
    signal = chance.normal(size=groups)
    wrong, examples = chance.random(groups) < expit(1.5 * signal - 1.2), []
    for index, group in enumerate(np.repeat(np.arange(groups), size)):
        values = signal[group] + chance.normal(size=1) / 10
        reading = {"tokens": values, "log_perplexity": values} | (
            {"states": chance.normal(size=noise)} if noise else {}
        )
        examples.append(Example(Row("q", [str(index)], group=str(group)), "a", wrong[group], reading))
    return examples


def fitted(examples, **risk):
    return fit_probe(examples, MODEL, Recipe("auto", "other", Framing(), **risk), {}, {})


def achieved(probe, fresh):
    return wrong_of(fresh)[expit(probe.linear.logits(readings_of(fresh))) < probe.info.threshold].mean()


def test_a_certificate_holds_on_fresh_groups():
    chance, risks = np.random.default_rng(0), []
    fresh = grouped(chance, 6000, 1)
    for _ in range(16):
        try:
            risks.append(achieved(fitted(grouped(chance, 120, 8), max_risk=0.25, certify=True)[0], fresh))
        except FeatureGapError as error:
            assert "120 groups" in str(error)
    assert len(risks) >= 4
    assert sum(risk > 0.25 for risk in risks) <= 1


def test_a_few_large_groups_get_no_certificate():
    examples = grouped(np.random.default_rng(0), 8, 60)
    separable = [replace(each, wrong=bool(each.reading["tokens"][0] > 0.1)) for each in examples]
    with pytest.raises(FeatureGapError, match="8 groups"):
        fitted(separable, max_risk=0.2, certify=True)


def test_an_estimate_and_the_reported_scores_are_on_the_scale_in_use():
    chance, risks, spreads = np.random.default_rng(0), [], []
    fresh = grouped(chance, 2000, 1, noise=300)
    for _ in range(5):
        probe, seen = fitted(grouped(chance, 100, 2, noise=300), max_risk=0.2)
        risks.append(achieved(probe, fresh))
        spreads.append(logit(seen.uncertainty).std() / probe.linear.logits(readings_of(fresh)).std())
    assert np.mean(spreads) == pytest.approx(1, abs=0.07)
    assert np.mean(risks) == pytest.approx(0.2, abs=0.04)


def test_a_threshold_is_given_only_where_held_out_rows_keep_to_the_risk():
    chance = np.random.default_rng(0)
    risks = []
    for _ in range(12):
        try:
            risks.append(fitted(grouped(chance, 64, 1), max_risk=0.1)[0].info.metrics["risk"])
        except FeatureGapError as error:
            assert "no threshold keeps the risk within 0.1" in str(error)
    assert 3 <= len(risks) < 12
    assert max(risks) <= 0.1
