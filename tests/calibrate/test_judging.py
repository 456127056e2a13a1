import json

import pytest

from featuregap_rag.calibrate.traffic.labels import read_labelled
from featuregap_rag.log import Observers
from tests.judges import doubts_1432, judging, told_scorer
from tests.support import PASSAGE, RIGHT, WRONG, error_line, labelled_rows, read_lines

MARKUP = "<img src=x onerror=alert(1)>\x1b[2J"


@pytest.fixture
def judge():
    with judging() as judge:
        yield judge


@pytest.fixture
def log(tmp_path):
    return tmp_path / "traffic.jsonl"


def write_log(log, scorer, count=20):
    """Every other answer is wrong, and every fourth is near the threshold."""
    for index in range(count):
        question = str([0.02, 0.9, 0.03, 0.45][index % 4] + index / 1000)
        score = scorer.score(question, PASSAGE, f"{RIGHT} {WRONG}" if index % 2 else RIGHT)
        Observers(log=log).tell(question, [PASSAGE], score, "other")


def labels_of(log):
    return read_lines(log.with_suffix(".labels.jsonl"))


@pytest.fixture
def label(cli, log, judge):
    return lambda *flags: cli("label", log, "--judge", "big", "--judge-url", judge.url, *flags)


def test_a_judge_labels_a_log_with_its_wrong_claims_and_resumes(log, label, judge):
    write_log(log, told_scorer())
    assert label("--rows", 8).stdout.startswith("8 calls to big")
    assert label().stdout.startswith("12 calls to big")
    assert label().stdout.startswith("0 calls to big")
    assert len(judge.cases) == 20
    for given in labels_of(log):
        wrong_claims = [given["answer"][start:end] for start, end in given.get("faults", [])]
        assert (given["correct"], wrong_claims) == ((False, [WRONG]) if WRONG in given["answer"] else (True, []))
    assert read_labelled(log).by_models == {"big": 20}


def test_logged_verdicts_cost_no_call_and_enter_no_estimate_until_the_sample_reaches_them(log, label, judge):
    write_log(log, told_scorer().with_judge("big", url=judge.url, share=0.3), 40)
    logged = {row["id"] for row in read_lines(log) if row["score"]["judged"]}
    assert len(logged) >= 8
    label("--rows", 10)
    sample = read_labelled(log)
    assert sample.not_random >= 4
    assert logged <= {given["id"] for given in labels_of(log)}
    assert len(sample.rows) + sample.not_random == len(labels_of(log))
    label()
    assert len(judge.cases) == 40
    assert (len(read_labelled(log).rows), read_labelled(log).not_random) == (40, 0)
    assert all(given["correct"] or given["faults"] for given in labels_of(log))


def test_a_persons_label_overrides_a_models_and_is_never_overridden(cli, log, label):
    write_log(log, told_scorer(), 4)
    cli("label", log, keys="n")
    label()
    assert [given.get("judge") for given in labels_of(log)] == [None, "big", "big", "big"]
    before = labels_of(log)
    cli("label", log, keys="nu")
    assert sorted(labels_of(log), key=str) == sorted(before, key=str)
    cli("label", log, keys="nn")
    label()
    assert [given["correct"] for given in labels_of(log) if "judge" not in given] == [False] * 3
    assert read_labelled(log).by_models == {"big": 1}


def test_a_row_that_fails_is_asked_again_and_a_dead_judge_ends_the_run(log, label, judge):
    write_log(log, told_scorer())
    judge.reply = lambda _case: (401, "bad key")
    assert "bad key" in label().stderr
    assert not any("correct" in given for given in labels_of(log))
    judge.reply = lambda case: "No idea." if case["question"] == "0.02" else doubts_1432(case)
    assert "failed on 1 " in label().stdout
    judge.reply = doubts_1432
    assert label().stdout.startswith("1 call to big")
    assert len(read_labelled(log).rows) == 20


@pytest.mark.parametrize("flags", [["--judge", "big"], ["--judge-url", "http://127.0.0.1/v1"]])
def test_a_judge_needs_its_model_and_its_url(cli, log, flags):
    assert "--judge" in error_line(cli("label", log, *flags))


def test_review_lists_the_worst_first_with_evidence_and_reasons(cli, log, judge, tmp_path):
    write_log(log, told_scorer(), 8)
    judge.reply = lambda _case: json.dumps({"verdict": "wrong", "wrong_claims": [{"claim": 1, "reason": MARKUP}]})
    judged = told_scorer().with_judge("big", url=judge.url, share=1).score("0.4", PASSAGE, f"{RIGHT} {MARKUP}")
    Observers(log=log).tell(MARKUP, [PASSAGE, MARKUP], judged, "other")
    Observers(log=log).tell("Hello", [], told_scorer().score("0.4", [], "Hi."), "other")
    printed = cli("review", log, "--rows", 3).stdout
    assert "3 most doubtful of 9" in printed
    assert printed.index("rejected by big") < printed.index("0.905") < printed.index("0.901")
    assert ("passage 1" in printed, "\x1b[2J" in printed) == (True, False)
    cli("review", log, "--html", tmp_path / "review.html")
    page = (tmp_path / "review.html").read_text("utf-8")
    assert (page.count("<article>"), page.count("&lt;img"), page.count("<img")) == (9, 3, 0)
    assert "not a report" in error_line(cli("review", log, "--html", log))


def test_review_needs_scores(cli, log):
    log.write_text(json.dumps(labelled_rows(1)[0]))
    assert "no row has a score" in error_line(cli("review", log))


def test_evaluate_shows_what_a_judge_would_change_and_what_this_one_does(cli, tiny_probe, judge, tmp_path):
    rows = labelled_rows(20, seed=1, noise=0.4)
    truth = {row["question"]: "right" if row["correct"] else "wrong" for row in rows}
    data = tmp_path / "rows.jsonl"
    data.write_text("".join(json.dumps(row | {"log_format": 2, "judge": "big"}) + "\n" for row in rows))
    flags = ["evaluate", data, "--probe", tiny_probe, "--judge", "big", "--judge-url", judge.url, "--judge-share", 0.5]
    judge.reply = lambda case: json.dumps({"verdict": truth[case["question"]]})
    metrics = json.loads(cli(*flags, "--json", "--report", tmp_path / "report.html").stdout)
    tried, perfect = metrics["with_judge"], metrics["with_perfect_judge"][-1]
    assert (len(judge.cases), tried["judge_agrees"]) == (10, 10)
    assert tried.items() >= perfect.items()
    assert tried["right_withheld"] + tried["wrong_passed"] < metrics["right_withheld"] + metrics["wrong_passed"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("Of 100 right answers") < page.index("<td>50%") < page.index("PRR")
    assert "20 of the labels are model-labelled, by big" in page
    assert "its own labels" in page

    judge.reply = lambda case: json.dumps({"verdict": "wrong" if truth[case["question"]] == "right" else "right"})
    printed = cli(*flags).stdout
    assert printed.startswith("Of 100 right answers")
    assert "does not help" in printed
