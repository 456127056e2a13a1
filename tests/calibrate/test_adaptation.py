"""Few labels, a starting probe, and perplexity."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from featuregap_rag.calibrate.fitting.metrics import prr
from featuregap_rag.calibrate.fitting.validation import Fitter, cross_validate
from featuregap_rag.probe.claim_head import ClaimHead
from featuregap_rag.probe.linear import Head
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.signals.claims import MEASURE_COUNT, MEASURES, PLACES

PRIOR = load_probe(SHIPPED / "prior-auto-self")


def start_with(name, source, weights):
    weights = np.array(weights, float)
    return replace(PRIOR, heads={name: Head(source, 0 * weights, 1 + 0 * weights, weights)}, claims=None)


def draw(chance, rows, by_signal, by_perplexity):
    """The first of the `grounding` values and perplexity each move the log-odds by so much."""
    grounding, perplexity = chance.normal(size=(rows, 20)), chance.gamma(4, 0.5, (rows, 1))
    wrong = chance.random(rows) < expit(by_signal * grounding[:, 0] + by_perplexity * (perplexity[:, 0] - 2) - 0.5)
    noise = chance.normal(size=(rows, 100))
    readings = [
        {"grounding": own, "log_perplexity": surprise, "states": states, "mean_state.0": own}
        for own, surprise, states in zip(grounding, perplexity, noise, strict=True)
    ]
    return readings, wrong


@pytest.mark.parametrize(
    ("head", "trust", "by_signal", "by_perplexity"),
    [
        pytest.param("grounding", 1.5, 0, 1.5, id="useless start"),
        pytest.param("grounding", 1.5, -0.7, 1.5, id="inverted start"),
        pytest.param("grounding", 0, 0, 1.5, id="constant start"),
        pytest.param("grounding", 1.5, 1.5, 0, id="good start"),
        pytest.param("grounding", 6, 1.5, 0.5, id="overconfident start"),
        pytest.param("honesty", 1.5, 1.5, 0, id="start that rests on the paper's features"),
    ],
)
def test_64_labels_lose_to_neither_the_start_nor_perplexity(head, trust, by_signal, by_perplexity):
    chance, gaps = np.random.default_rng(0), []
    start = start_with(head, "grounding" if head == "grounding" else "mean_state.0", trust * np.eye(20)[0])
    fresh, truth = draw(chance, 2000, by_signal, by_perplexity)
    free = start.linear.logits(fresh), np.concatenate([each["log_perplexity"] for each in fresh])
    for _ in range(12):
        fitter = Fitter("auto", *draw(chance, 64, by_signal, by_perplexity), np.arange(64), 1, start)
        gaps.append(prr(fitter.fit(np.arange(64), {}).logits(fresh), truth) - max(prr(each, truth) for each in free))
    assert np.mean(gaps) > -0.02


def marked_answers(chance, rows):
    """Of three claims each. One measure, which the prior makes little of, gives a wrong claim away."""
    places, readings, faults = np.column_stack([np.arange(6) // 2, np.arange(6), np.arange(1, 7)]), [], []
    for index in range(rows):
        standard, claim = chance.normal(size=(6, MEASURE_COUNT)) / 3, index // 2 % 3
        standard[2 * claim : 2 * claim + 2, np.abs(PRIOR.claims.hidden[:-1]).sum(1).argmin()] += 4 * (index % 2)
        readings.append({MEASURES: PRIOR.claims.centre + PRIOR.claims.scale * standard, PLACES: places})
        faults.append([(2 * claim, 2 * claim + 2)] if index % 2 else [])
    return readings, faults


def test_marks_teach_which_sentence_is_wrong_and_which_answer():
    chance, rows = np.random.default_rng(0), np.arange(64)
    (readings, faults), (fresh, truth) = marked_answers(chance, 64), marked_answers(chance, 200)
    plain = Fitter("auto", readings, rows % 2 == 1, rows, 1, PRIOR, claims=PRIOR.claims)
    found, ranked = [], []
    for linear in (plain.fit(rows, {}), replace(plain, faults=faults).fit(rows, {})):
        pairs = zip(fresh[1::2], truth[1::2], strict=True)
        found.append(np.mean([linear.claims(each).claims.argmax() == spans[0][0] // 2 for each, spans in pairs]))
        ranked.append(prr(linear.logits(fresh), np.arange(200) % 2 == 1))
    assert found[1] > max(0.9, found[0] + 0.2)
    assert ranked[1] > ranked[0] + 0.2


def test_meaningless_marks_do_not_flatter_the_figures():
    chance, rows, reported = np.random.default_rng(0), np.arange(64), []
    for _ in range(4):
        readings, faults = marked_answers(chance, 128)
        fitter = Fitter("auto", readings[::2], rows % 2 == 1, rows, 1, PRIOR, claims=PRIOR.claims, faults=faults[:64])
        reported.append(prr(cross_validate(fitter, rows, with_curve=False).uncertainty, fitter.wrong))
    assert np.mean(reported) < 0.2


def test_the_claim_head_judges_each_answer_once(monkeypatch):
    chance, calls, verdict = np.random.default_rng(0), [], ClaimHead.verdict
    monkeypatch.setattr(ClaimHead, "verdict", lambda *arguments: calls.append(1) or verdict(*arguments))
    places = np.array([[0, 0, 1], [0, 1, 2]])
    readings = [{MEASURES: chance.normal(size=(2, MEASURE_COUNT)), PLACES: places} for _ in range(30)]
    rows = np.arange(30)
    fit = cross_validate(Fitter("auto", readings, rows % 2 == 0, rows, 1, PRIOR, claims=PRIOR.claims), rows)
    assert len(calls) == 30
    assert fit.linear.claims is PRIOR.claims
