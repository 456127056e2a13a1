"""The baselines on cases worked out by hand."""

from math import exp, log

import numpy as np
import pytest

from benchmarks.comparison import answer_methods, sampling_methods
from benchmarks.comparison.reader import lookback_ratios
from benchmarks.comparison.supervised import fit_lookback, fit_saplma
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting.metrics import auroc
from featuregap_rag.calibrate.readings.examples import Example

# The first two mean the same, and contradict the third.
SAMPLES = [
    {"text": "In 1998", "spans": [(0, 2), (2, 7)], "log_p": [log(0.5), log(0.5)]},
    {"text": "1998", "spans": [(0, 4)], "log_p": [log(0.25)]},
    {"text": "2001", "spans": [(0, 4)], "log_p": [log(0.125)]},
]


class ByYear:
    """Texts entail each other, and are alike, if they name the same year."""

    def infer(self, pairs):
        return np.array([(1.0, 0.0) if claim[-5:].strip(" .") in premise else (0.0, 1.0) for premise, claim in pairs])

    def embed(self, texts):
        return np.array([["1998" in text, "2001" in text, not text[-1:].isdigit()] for text in texts], float)


RELATED = sampling_methods.relations(ByYear(), "When?", SAMPLES)


def test_entropy_is_the_samples_mean_surprise():
    assert sampling_methods.entropy(SAMPLES) == pytest.approx({"per token": 2 * log(2), "summed": 7 / 3 * log(2)})


def test_semantic_entropy_adds_up_the_samples_of_one_meaning():
    scores = sampling_methods.semantic_entropy(SAMPLES, RELATED)
    assert scores["summed"] == pytest.approx(-(2 * log(0.5) + log(0.125)) / 3)
    assert scores["by frequency"] == pytest.approx(-(2 * log(2 / 3) + log(1 / 3)) / 3)


def test_entailment_one_way_is_not_one_meaning():
    one_way = np.array([[(1, 0), (1, 0)], [(0.2, 0.1), (1, 0)]])
    assert sampling_methods.meanings(one_way) == [[0], [1]]


def test_kernel_language_entropy_is_that_of_the_heat_kernel():
    # One edge of weight 2 gives the pair the kernel [[1, r], [r, 1]] once normalised, with r = tanh(2t).
    r = np.tanh(2 * 0.3)
    shares = np.array([1 + r, 1 - r, 1]) / 3
    assert sampling_methods.kernel_language_entropy(RELATED)["t = 0.3"] == pytest.approx(
        -shares @ np.log(shares) / log(3)
    )


def test_eccentricity_is_the_root_of_the_meanings_beyond_the_first():
    assert sampling_methods.eccentricity(SAMPLES, RELATED)["entailment, cut at 0.9"] == pytest.approx(1)


def test_sar_weighs_the_tokens_that_change_the_meaning():
    # Only the years count, which makes the probabilities 1/2, 1/4 and 1/8. The first two lend each other a tenth.
    expected = -(log(0.5 + 0.025) + log(0.25 + 0.05) + log(0.125)) / 3
    assert sampling_methods.sar(ByYear(), SAMPLES)["t = 10"] == pytest.approx(expected, abs=1e-4)


def test_mars_gives_half_the_weight_to_the_phrase_that_carries_the_meaning():
    spans, log_p = [(0, 2), (2, 6), (6, 11)], np.array([-0.3, -0.6, -3.0])
    assert answer_methods.phrases_of("It was 1998", spans) == [[0, 1], [2]]
    scores = answer_methods.mars(ByYear(), "When?", "It was 1998", spans, log_p)
    assert scores["τ = 0.01"] == pytest.approx(1.3 / 2 + 3 / 2)
    assert scores["τ = 1"] == pytest.approx(1.3 / 2 + (0.9 + 3 * exp(1)) / (2 + exp(1)) / 2)
    assert answer_methods.perplexity(log_p) == pytest.approx({"per token": 1.3, "summed": 3.9})


def test_minicheck_needs_some_chunk_to_support_each_sentence():
    context = "Built in 1998. " + "The sea was calm. " * 100 + "Sold in 2001."
    assert len(answer_methods.chunks_of(context)) == 2
    assert answer_methods.minicheck(ByYear(), context, "Built in 1998. Sold in 2001.") == 0
    assert answer_methods.minicheck(ByYear(), context, "Built in 1998. Sold in 2002.") == 1


def test_the_lookback_ratio_compares_mean_attention():
    # Of four prompt tokens and then one, and two, of the answer: 0.2 against 0.2, and 0.1 against 0.3.
    assert lookback_ratios(np.array([[0.2, 0.6]]), 4) == pytest.approx([(0.5 + 0.25) / 2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_fitted_baselines_find_a_planted_signal():
    random, wrong = np.random.default_rng(0), np.arange(120) % 2 == 0
    readings = [
        {
            "last_states": random.normal(size=(1, 4)),
            "mean_state.0": random.normal(size=4) + 3 * each,
            "lookback": random.normal(size=4) - 3 * each,
        }
        for each in wrong
    ]
    examples = [Example(Row("Why?", [f"Passage {at}."]), "So.", wrong[at], readings[at]) for at in range(60)]
    saplma = fit_saplma(examples)
    assert saplma.setting.startswith("mean state, layer 1")
    for fitted in (saplma, fit_lookback(examples)):
        assert auroc(fitted.logits(readings[60:]), wrong[60:]) > 0.95
