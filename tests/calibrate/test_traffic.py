"""From an app's log to labels, a probe and a verdict on drift."""

import json
import os
import pty
import select
import subprocess
import termios

import pytest

from featuregap_rag import FeatureGapWarning, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.log import Log, Observers
from tests.support import COMMAND, error_line, labelled_rows, read_lines, wait_until


def write_log(path, scorer, rows):
    scores = scorer.score_batch((row["question"], row["context"], row["answer"]) for row in rows)
    for row, score in zip(rows, scores, strict=True):
        Observers(log=path).tell(row["question"], row["context"], score, "other")
    return path


@pytest.fixture
def log(tmp_path, tiny_scorer):
    return write_log(tmp_path / "log.jsonl", tiny_scorer, labelled_rows(30))


def labels_of(log):
    return read_lines(log.with_suffix(".labels.jsonl"))


def test_one_key_a_row_with_undo_and_resume(cli, log):
    before = log.read_bytes()
    cli("label", log, keys="yn?uYsq")
    assert [each.get("correct") for each in labels_of(log)] == [True, True, None]
    cli("label", log, keys="un")
    assert [each["correct"] for each in labels_of(log)] == [True, True, False]
    assert len({each["id"] for each in labels_of(log)}) == 3
    assert log.read_bytes() == before


def test_the_order_ignores_time_and_score_and_the_score_comes_after_the_label(cli, log):
    logged = {row["id"]: row for row in read_lines(log)}
    first, second, *_ = cli("label", log, keys="y" * 30).stdout.split("[y] right")
    order = [each["id"] for each in labels_of(log)]
    scores = [logged[each]["score"]["uncertainty"] for each in order]
    assert sorted(order) == sorted(logged)
    assert order != list(logged)
    assert scores not in (sorted(scores), sorted(scores)[::-1])
    assert logged[order[0]]["question"] in first
    assert f"{scores[0]:.2f}" not in first
    assert f"uncertainty {scores[0]:.2f}" in second
    assert "passage 1: The " in second


def test_a_real_terminal_needs_no_enter_and_gets_no_control_codes(tmp_path, tiny_scorer):
    row = labelled_rows(1)[0] | {"answer": "In \x1b]0;title\x07 1998"}
    log = write_log(tmp_path / "log.jsonl", tiny_scorer, [row])
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "label", log], stdin=theirs, stdout=theirs) as run:
        screen = b""
        try:
            for prompt, key in ((b"[q] quit", b"n"), (b"All done", b"q")):
                while prompt not in screen:
                    assert select.select([ours], [], [], 60)[0]
                    screen += os.read(ours, 4096)
                wait_until(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)  # a key typed ahead is dropped
                os.write(ours, key)
            assert run.wait(30) == 0
        finally:
            run.kill()
    assert b"\\u001b]0;title" in screen
    assert b"\x1b]0;" not in screen
    assert labels_of(log)[0]["correct"] is False


def test_labels_become_a_probe(cli, log, tiny_folder, tmp_path):
    fit = ["--model", tiny_folder, "--out", tmp_path / "probe"]
    assert "featuregap label" in error_line(cli("calibrate", log, *fit))
    cli("label", log, keys="s" + "yn" * 14)
    assert "on 28 answers" in cli("calibrate", log.with_suffix(".labels.jsonl"), *fit).stdout


@pytest.mark.parametrize("scored_by", ["this probe", "another probe"])
def test_drift(cli, tiny_probe, tiny_scorer, tmp_path, scored_by):
    scorer = Scorer.load(probe=tiny_probe, dtype="float32") if scored_by == "this probe" else tiny_scorer
    same = labelled_rows(60, seed=5)
    logs = {
        "same": same,
        "failed": [row | {"context": row["context"][1:]} for row in same],
        "empty": [row | {"context": []} if index % 2 else row for index, row in enumerate(same)],
    }
    results = {
        name: cli("drift", write_log(tmp_path / f"{name}.jsonl", scorer, rows), "--probe", tiny_probe, "--json")
        for name, rows in logs.items()
    }
    assert [each.exit_code for each in results.values()] == [0, 3, 3]
    assert "uncertainty" in json.loads(results["failed"].stdout)["moved"]
    assert json.loads(results["empty"].stdout)["moved"] == ["unscored_share"]
    assert "too few rows" in error_line(cli("drift", tmp_path / "same.jsonl", "--probe", tiny_probe, "--last", 5))


def half_broken(rows):
    elsewhere = ["Lockers are kept at the harbour office for thirty days, and then they are opened by its staff."]
    return [row | {"context": elsewhere} if index % 2 else row for index, row in enumerate(rows)]


def test_drift_needs_no_calibrated_probe(cli, tiny_scorer, tmp_path):
    log = write_log(tmp_path / "log.jsonl", tiny_scorer, labelled_rows(40))
    result = cli("drift", log)
    assert (result.exit_code, "too little data" in result.stdout) == (1, True)
    assert cli("drift", write_log(log, tiny_scorer, labelled_rows(80, seed=1))).stdout.startswith("No drift")
    write_log(log, tiny_scorer, half_broken(labelled_rows(60, seed=2)))
    assert "question_overlap" in json.loads(cli("drift", log, "--last", 60, "--json").stdout)["moved"]


def test_drift_sees_half_of_retrieval_break_after_a_calibration_on_few_contexts(cli, tiny_folder, tmp_path):
    rows = [row | {"answer": row["answer"] + "." * copy} for row in labelled_rows(18) for copy in range(3)]
    calibrate(rows, tiny_folder, tmp_path / "probe", dtype="float32")
    scorer = Scorer.load(probe=tmp_path / "probe", dtype="float32")
    log = write_log(tmp_path / "log.jsonl", scorer, half_broken(labelled_rows(60, seed=3)))
    assert cli("drift", log, "--probe", tmp_path / "probe").exit_code == 3


def test_the_rows_of_a_calibration_have_not_drifted_however_alike_they_are(cli, tiny_folder, tmp_path):
    first = labelled_rows(1)[0]
    rows = [first | {"question": f"{first['question']} ({at})", "correct": at % 3 > 0} for at in range(64)]
    calibrate(rows, tiny_folder, tmp_path / "probe", dtype="float32")
    log = write_log(tmp_path / "log.jsonl", Scorer.load(probe=tmp_path / "probe", dtype="float32"), rows)
    assert cli("drift", log, "--probe", tmp_path / "probe").exit_code == 0


def test_no_logged_row_makes_the_log_unreadable(cli, log, tiny_scorer, tiny_probe, tiny_folder, tmp_path):
    score = tiny_scorer.score("When?", "In 1998.", "In 1998.")
    nested = json.loads("[" * 40 + "]" * 40)
    observers = Observers(log=Log(log, metadata=["nested"]))
    observers.tell("", [], score, "other")  # a photo
    observers.tell("When?", "In 1998.", score, "other", metadata={"nested": nested})
    observers.tell("When?", "x" * (33 << 20), score, "other")
    with log.open("a") as file:
        file.write("\0\0\0\n")
    with pytest.warns(FeatureGapWarning, match="skipped 1 row") as caught:
        assert "30 left" in cli("label", log, keys="yn" * 10).stdout
    assert len(caught) == 4
    assert cli("calibrate", log, "--model", tiny_folder, "--out", tmp_path / "probe").exit_code == 0
    assert "last 30 rows" in cli("drift", log, "--probe", tiny_probe).stdout
