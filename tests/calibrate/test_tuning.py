"""Calibration tunes the checker's head: on made-up readings, and from end to end on a tiny model."""

from dataclasses import replace

import numpy as np
import pytest

from featuregap_rag import Scorer
from featuregap_rag.calibrate import calibrate, evaluate
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.fitting.fitter import Fitter
from featuregap_rag.calibrate.fitting.metrics import auroc
from featuregap_rag.calibrate.fitting.validation import cross_validate
from featuregap_rag.calibrate.readings.examples import read_answers
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.linear import Head
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.signals.checker import FAULTS, FEATURES, MEASURE_COUNT, PLACES, REPLY
from featuregap_rag.signals.reading import PERPLEXITY
from tests.support import labelled_rows, tiny_model, tiny_tokenizer

STATES = 64  # as the tiny model gives, from two layers
INPUTS = STATES + MEASURE_COUNT
UNITS = 64
KNOWN = slice(0, 1)  # the feature that the starting checker goes by
NEW = slice(1, 9)  # those that it has yet to learn


def made_up_probe():
    """A probe whose checker has no adapter, and takes every reply for an answer."""
    head = {
        "centre": np.zeros(INPUTS),
        "scale": np.ones(INPUTS),
        "direct.weight": np.eye(1, INPUTS),
        "direct.bias": np.array([-3]),
        "hidden.weight": np.random.default_rng(0).normal(size=(UNITS, INPUTS)) / 10,
        "hidden.bias": np.zeros(UNITS),
        "output.weight": np.zeros((1, UNITS)),
        "reply.weight": np.zeros((3, STATES)),
        "reply.bias": np.array([20, 0, 0]),
    }
    checker = Checker((1, 2), {}, {name: value.astype(np.float32) for name, value in head.items()})
    verdicts = {name: Head(name, np.zeros(1), np.ones(1), np.ones(1), False) for name in ("unbacked", "unanswered")}
    directions = {"honesty": np.ones((4, 32), np.float32)}  # so that no contrasting prompts are run
    return replace(load_probe(SHIPPED / "prior-auto-other"), heads=verdicts, claims=checker, directions=directions)


START = made_up_probe()


def answers(chance, count, shown_by=None, strength=2.0):
    """Answers of four claims of two tokens. Every second one has a wrong claim, which these features show."""
    places = np.column_stack([np.arange(8) // 2, np.arange(8), np.arange(1, 9)])
    readings = []
    faults = []
    for index in range(count):
        features = chance.normal(size=(8, INPUTS + UNITS))
        start = 2 * int(chance.integers(4))
        is_wrong = index % 2 == 1
        if is_wrong and shown_by:
            features[start : start + 2, shown_by] += strength
        reading = {FEATURES: features.astype(np.float16), PLACES: places, REPLY: np.array([0.0, -20, -20])}
        readings.append(reading | {PERPLEXITY: chance.normal(size=1), "tokens": chance.normal(size=8)})
        faults.append([(start, start + 2)] if is_wrong else [])
    return readings, faults


def wrong(count):
    return np.arange(count) % 2 == 1


def fitter_of(readings, faults, groups=None):
    groups = np.arange(len(readings)) if groups is None else groups
    return Fitter("auto", readings, wrong(len(readings)), groups, 1, START, claims=START.claims, faults=faults)


def test_whole_labels_teach_a_new_fault_and_marks_teach_it_better():
    chance = np.random.default_rng(0)
    readings, faults = answers(chance, 128, NEW)
    fresh, truth = answers(chance, 400, NEW)
    unmarked = [None if spans else [] for spans in faults]
    plain, marked = (fitter_of(readings, given).fit(np.arange(128), {}) for given in (unmarked, faults))
    before, by_labels, by_marks = (auroc(linear.logits(fresh), wrong(400)) for linear in (START.linear, plain, marked))
    assert before + 0.1 < by_labels < by_marks
    pairs = zip(fresh[1::2], truth[1::2], strict=True)
    assert np.mean([marked.claims(reading).claims.argmax() == spans[0][0] // 2 for reading, spans in pairs]) > 0.9


def test_labels_with_nothing_to_teach_leave_the_order_of_the_start():
    chance = np.random.default_rng(0)
    fresh, _ = answers(chance, 400, KNOWN)
    before = auroc(START.linear.logits(fresh), wrong(400))
    fits = [fitter_of(*answers(chance, 64, KNOWN)).fit(np.arange(64), {}) for _ in range(8)]
    kept = [fit for fit in fits if fit.claims is START.claims and fit.heads.keys() == START.heads.keys()]
    assert len(kept) >= 4
    assert [auroc(fit.logits(fresh), wrong(400)) for fit in kept] == pytest.approx([before] * len(kept), abs=1e-3)
    assert np.mean([auroc(fit.logits(fresh), wrong(400)) for fit in fits]) > before - 0.01


def test_the_reported_ranking_never_ends_below_the_start():
    chance = np.random.default_rng(1)
    for _ in range(3):
        readings, faults = answers(chance, 32, KNOWN)
        fit = cross_validate(fitter_of(readings, faults), np.arange(32), with_curve=False)
        assert auroc(fit.uncertainty, wrong(32)) >= auroc(START.linear.logits(readings), wrong(32))


def test_a_signal_that_ranks_better_still_joins_the_checker():
    readings, faults = answers(np.random.default_rng(0), 64)
    for reading in readings[1::2]:
        reading[PERPLEXITY] += 3
    assert fitter_of(readings, faults).fit(np.arange(64), {}).heads["perplexity"].weights[0] > 0.5


def test_copies_in_one_group_do_not_flatter_the_figures():
    """Labels are noise, and each answer comes four times, so a fold that split a group would score it well."""
    readings, faults = answers(np.random.default_rng(0), 40)
    rows = np.arange(160)
    apart = cross_validate(fitter_of(readings * 4, faults * 4), rows, with_curve=False)
    together = cross_validate(fitter_of(readings * 4, faults * 4, groups=rows % 40), rows, with_curve=False)
    assert auroc(apart.uncertainty, wrong(160)) > 0.85
    assert auroc(together.uncertainty, wrong(160)) < 0.65


@pytest.fixture(scope="module")
def loading():
    return {"model": tiny_model(), "tokenizer": tiny_tokenizer()}


@pytest.fixture(scope="module")
def tuned(loading, tmp_path_factory):
    """The folder of a probe whose starting checker knew nothing of the years that its labels are about."""
    folder = tmp_path_factory.mktemp("tuned") / "probe"
    calibrate(labelled_rows(64, noise=0), out=folder, start_from=START, report=folder.with_name("page.html"), **loading)
    return folder


def test_the_tuned_probe_is_an_ordinary_one_and_says_that_it_is_tuned(tuned):
    probe = load_probe(tuned)
    assert probe.info.format_version == 3
    assert probe.checker.id != START.checker.id
    shapes = [{name: value.shape for name, value in each.checker.tensors.items()} for each in (probe, START)]
    assert shapes[0] == shapes[1]
    assert "tuned to labels" in (tuned / "README.md").read_text()
    assert "The checker was tuned" in tuned.with_name("page.html").read_text()


def test_a_scorer_gives_the_scores_of_readings_made_before_the_tuning(tuned, loading):
    probe = load_probe(tuned)
    rows = [Row(row["question"], row["context"], row["answer"]) for row in labelled_rows(6, seed=5)]
    results = read_answers(rows, LocalReader(**loading), Framing.of(START))
    scorer = Scorer.load(probe=tuned, **loading)
    for row, result in zip(rows, results, strict=True):
        expected = probe.uncertainty(probe.contributions(result.reading))
        assert scorer.score(row.question, row.context, row.answer).uncertainty == pytest.approx(expected, abs=1e-3)


def test_only_calibration_keeps_features(loading):
    row = Row("When was it built?", ["It was built in 1998."], "In 1998.")
    (result,) = read_answers([row], LocalReader(**loading), Framing.of(START), sources=())
    assert FAULTS in result.reading
    assert FEATURES not in result.reading


def test_a_tuned_probe_is_measured_and_calibrated_again_with_no_row_reread(tuned, loading, tasks_done):
    rows = labelled_rows(32, seed=6, noise=0)
    before = evaluate(rows, START, **loading)
    tasks_done.clear()
    after = evaluate(rows, tuned, **loading)
    again = calibrate(rows, start_from=tuned, **loading)
    assert not [task for task in tasks_done if task.checker]
    assert after["auroc"] > before["auroc"] + 0.05  # the exact checks alone catch most wrong years
    assert again.metrics["baselines"]["pretrained"]["auroc"] == pytest.approx(after["auroc"])
    assert "earlier labels had tuned" in again.summary


def test_a_reply_that_the_last_layer_may_turn_into_a_refusal_is_read_again(loading):
    unsure = replace(START.checker, head=START.checker.head | {"reply.bias": np.array([0, 1, -9], np.float32)})
    row = Row("When was it built?", ["It was built in 1998."], "It is hard to say.")
    statuses = []
    for bias in (20, -20):
        checker = unsure.with_last_layer(np.append(unsure.last_layer[:-1], bias))
        statuses.append(read_answers([row], LocalReader(**loading), Framing(checker=checker))[0].status)
    assert statuses == ["scored", "refused"]


def test_drift_rereads_a_log_with_the_tuned_probe(tuned, tiny_folder, write_rows, cli):
    log = write_rows(labelled_rows(64, seed=7))
    result = cli("drift", log, "--probe", tuned, "--model", tiny_folder)
    assert (result.exit_code, result.stdout[:8]) == (0, "No drift")
