import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting import thresholds
from featuregap_rag.calibrate.fitting.claim_head import fit_claim_head
from featuregap_rag.calibrate.fitting.folds import make_folds
from featuregap_rag.calibrate.fitting.metrics import ece, prr
from featuregap_rag.calibrate.fitting.thresholds import Graded
from featuregap_rag.calibrate.fitting.validation import Fitter, cross_validate
from featuregap_rag.calibrate.readings.examples import Example
from featuregap_rag.signals.claims import MEASURE_COUNT, MEASURES, PLACES, STATES

DEPTH, WIDTH, LAYER = 8, 48, 4


def planted(rows, seed=0):
    """Wrong answers lie further along one direction at one layer, and the honesty contrast varies along it."""
    chance = np.random.default_rng(seed)
    direction = np.linalg.qr(chance.normal(size=(WIDTH, 1)))[0][:, 0]
    wrong, states = chance.random(rows) < 0.4, chance.normal(size=(rows, DEPTH, WIDTH))
    states[:, LAYER] += 2.5 * wrong[:, None] * direction
    differences = {name: chance.normal(size=states.shape) for name in ("honesty", "context_reliance")}
    differences["honesty"][:, LAYER] += 6 * chance.normal(size=(rows, 1)) * direction + 20  # centring removes the 20
    readings = [
        {"tokens": chance.normal(size=19), **{f"mean_state.{layer}": row[layer] for layer in range(DEPTH)}}
        for row in states
    ]
    return direction, readings, wrong, {name: dict(enumerate(each)) for name, each in differences.items()}


def validated(method, readings, wrong, differences):
    rows = np.arange(len(wrong))
    return cross_validate(Fitter(method, readings, wrong, rows, DEPTH, None, differences), rows)


@pytest.mark.parametrize("method", ["paper", "auto"])
def test_a_planted_direction_and_its_layer_are_recovered(method):
    direction, readings, wrong, differences = planted(256)
    fit = validated(method, readings, wrong, differences)
    head = fit.linear.heads["honesty"]
    assert head.source == f"mean_state.{LAYER}"
    assert np.argmax(fit.by_layer["honesty"]) == LAYER
    assert head.weights @ direction / np.linalg.norm(head.weights) > 0.98
    assert prr(fit.uncertainty, wrong) > 0.85
    assert ece(fit.cross_fitted, wrong) < 0.08


@pytest.mark.parametrize("method", ["paper", "auto"])
def test_on_shuffled_labels_the_reported_prr_is_about_zero(method):
    _, readings, wrong, differences = planted(200)
    shuffled = [np.random.default_rng(seed).permutation(wrong) for seed in range(8)]
    reported = [prr(validated(method, readings, each, differences).uncertainty, each) for each in shuffled]
    assert abs(np.mean(reported)) < 0.1


def test_few_labels_do_not_understate_a_good_signal():
    chance, gaps = np.random.default_rng(0), []
    for _ in range(30):
        wrong = np.arange(30) % 2 == 0
        signal = wrong + chance.normal(size=30)
        fit = validated("auto", [{"tokens": np.array([value])} for value in signal], wrong, {})
        gaps.append(prr(signal, wrong) - prr(fit.uncertainty, wrong))
    assert np.mean(gaps) < 0.03


def test_folds_keep_groups_together_and_hold_each_row_out_once():
    chance = np.random.default_rng(0)
    groups, wrong = chance.integers(400, size=900), chance.random(900) < 0.3
    folds = make_folds(wrong, groups)
    assert all(set(groups[fitted]).isdisjoint(groups[held]) for fitted, held in folds)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(900))


def draw(chance, rows):
    """Uncertainties that are exactly right, so that the true risk below a threshold is half of it."""
    uncertainty = chance.random(rows)
    return Graded(uncertainty, chance.random(rows) < uncertainty, np.arange(rows))


def test_the_estimate_answers_most_within_the_risk():
    uncertainty, wrong = np.arange(1, 7) / 10, np.array([0, 1, 0, 0, 1, 1], bool)
    assert thresholds.threshold_for_risk(uncertainty, wrong, 0.25) == pytest.approx(0.45)
    assert thresholds.threshold_for_risk(uncertainty, ~wrong, 0.25) is None


def test_the_guarantee_holds_in_simulation_where_the_estimate_does_not():
    chance = np.random.default_rng(0)
    certified = [thresholds.certify(draw(chance, 300), draw(chance, 300), 0.2) for _ in range(1000)]
    estimated = [thresholds.threshold_for_risk(*draw(chance, 300)[:2], 0.2) for _ in range(200)]
    assert np.mean([each is not None for each in certified]) > 0.5
    assert np.mean([each is not None and each / 2 > 0.2 for each in certified]) <= 0.05
    assert np.mean([each / 2 > 0.2 for each in estimated]) > 0.3


@pytest.mark.parametrize("sizes", [[8], [1, 2, 3, 10], [1] * 9 + [20]])
def test_the_guarantee_holds_where_groups_err_together(sizes):
    chance = np.random.default_rng(0)

    def certified_share(risk):
        def grouped():
            groups = np.repeat(np.arange(150), chance.choice(sizes, 150))
            return Graded(chance.random(150)[groups], (chance.random(150) < risk)[groups], groups)

        return np.mean([thresholds.certify(grouped(), grouped(), 0.2) is not None for _ in range(300)])

    assert certified_share(0.201) <= 0.05
    assert certified_share(0.03) > 0.5


def test_the_interval_of_a_risk_counts_a_group_that_errs_together_once():
    wrong, groups = np.arange(40) < 6, np.arange(40)
    exact = list(binomtest(6, 40).proportion_ci())
    assert thresholds.risk_interval(wrong, groups) == pytest.approx(exact)
    assert thresholds.risk_interval(np.repeat(wrong, 8), np.repeat(groups, 8)) == pytest.approx(exact)


def test_the_number_of_labels_asked_for_is_about_right():
    chance = np.random.default_rng(0)
    needed = thresholds.labels_to_certify(draw(chance, 2000), 0.1)

    def success(rows):
        return np.mean(
            [thresholds.certify(draw(chance, rows), draw(chance, rows), 0.1) is not None for _ in range(200)]
        )

    assert success(needed // 4) < 0.1
    assert success(3 * needed) > 0.5
    assert (
        thresholds.labels_to_certify(Graded(np.arange(100) / 100, np.arange(100) % 2 == 0, np.arange(100)), 0.1) is None
    )


def test_a_claim_head_finds_a_planted_fault_and_an_answer_that_gives_nothing():
    """One direction of the states marks a faulty token, and one measure marks the token that answers."""
    chance, examples = np.random.default_rng(0), []
    for index in range(900):
        measures, states = np.zeros((12, MEASURE_COUNT)), chance.normal(size=(12, 8))
        measures[:, :3] = chance.normal(size=(12, 3)) / 20
        kind, at = ("right", "fault", "nothing")[index % 3], int(chance.integers(12))
        measures[chance.integers(12), 0] += kind != "nothing"
        states[at, 2] += 8 * (kind == "fault")
        faults = {"right": None, "fault": [(at, at + 1)], "nothing": []}[kind]
        places = np.column_stack([np.arange(12) // 4, np.arange(12), np.arange(1, 13)])
        reading = {MEASURES: measures.astype(np.float32), STATES: states.astype(np.float16), PLACES: places}
        row = Row("q", ["c"], id=f"{index // 3}/{kind}", group=str(index // 3), faults=faults)
        examples.append(Example(row, "a", kind != "right", reading))
    _, verdicts = fit_claim_head(examples, validate=True)
    said = []
    for verdict in verdicts:
        answers_the_question = expit(-verdict.wrong) / expit(-verdict.unbacked)
        said.append((verdict.claims.max() > 0, answers_the_question < 0.5))
    assert np.mean(np.equal(said, [(False, False), (True, False), (False, True)] * 300)) > 0.97
    faulty = zip(verdicts[1::3], examples[1::3], strict=True)
    assert np.mean([each.claims.argmax() == example.row.faults[0][0] // 4 for each, example in faulty]) > 0.97
