import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from featuregap_rag.calibrate.fitting.metrics import auroc, ece, prr, resamples


def test_prr_worked_by_hand():
    # Right, wrong, right: running accuracy 1, 1/2, 2/3 against the oracle's 1, 1, 2/3.
    assert prr(np.array([0.1, 0.2, 0.3]), np.array([False, True, False])) == pytest.approx((13 / 18 - 2 / 3) / (2 / 9))


def test_prr_is_one_for_the_oracle_and_zero_for_a_constant():
    wrong = np.arange(30) % 3 == 0
    assert prr(wrong * 1.0, wrong) == pytest.approx(1)
    assert prr(np.zeros(30), np.sort(wrong)) == pytest.approx(0, abs=1e-12)


def test_ties_make_the_order_of_rows_irrelevant():
    chance = np.random.default_rng(0)
    uncertainty, wrong, order = chance.integers(5, size=200) / 5, chance.random(200) < 0.4, chance.permutation(200)
    for metric in (prr, auroc, ece):
        assert metric(uncertainty, wrong) == pytest.approx(metric(uncertainty[order], wrong[order]))
    assert auroc(uncertainty, wrong) == pytest.approx(roc_auc_score(wrong, uncertainty))


def test_ece_measures_a_known_bias():
    chance = np.random.default_rng(0)
    truth = chance.uniform(0.2, 0.8, 50_000)
    wrong = chance.random(len(truth)) < truth
    assert ece(truth, wrong) < 0.01
    assert ece(truth + 0.15, wrong) == pytest.approx(0.15, abs=0.01)


def test_resamples_take_whole_groups():
    for rows in resamples(["a", "a", "b", "c", "c"], count=20):
        times = np.bincount(rows, minlength=5)
        assert times[0] == times[1]
        assert times[3] == times[4]
        assert times[[0, 2, 3]].sum() == 3
