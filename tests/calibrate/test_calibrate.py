import errno
import json
import os
import random
import shutil
from dataclasses import replace

import pytest

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.calibrate import calibrate, evaluate
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.store import load_probe
from tests.support import PASSAGE, QUESTION, RIGHT, SMALL_MODEL, error_line, labelled_rows, read_lines

ROWS = labelled_rows(64)
APP = """
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import TextNode

print("the app is starting")
chain = InMemoryVectorStore.from_documents([Document("found")], DeterministicFakeEmbedding(size=4)).as_retriever()
index = VectorStoreIndex([TextNode(text="found")], embed_model=MockEmbedding(4)).as_retriever()
def function(question): return ["found"]
async def coroutine(question): return "found"
def broken(question): raise TimeoutError("the index is down")
"""


@pytest.fixture
def fit(cli, write_rows, tiny_folder, tmp_path):
    def fit(rows, *flags, model=tiny_folder):
        return cli(
            "calibrate", write_rows(rows), "--model", model, "--out", tmp_path / "probe", "--dtype", "float32", *flags
        )

    return fit


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_calibrate_then_inspect_score_and_evaluate(fit, cli, write_rows, tmp_path, method):
    result, probe = fit(ROWS, "--method", method), tmp_path / "probe"
    assert result.exit_code == 0
    assert result.stdout.startswith("Of 100 right answers, ")
    assert (tmp_path / "probe-report.html").exists()
    assert "context_comprehension" in cli("inspect", probe).stdout
    fresh = write_rows([*labelled_rows(70, seed=1), {**ROWS[0], "context": ""}])
    scores = read_lines(cli("score", fresh, "--probe", probe, "--dtype", "float32").stdout)
    assert [each["id"] for each in scores] == [row["id"] for row in read_lines(fresh)]
    assert scores[0]["probe_id"].startswith(method)
    assert scores[0]["calibrated"]
    metrics = json.loads(cli("evaluate", fresh, "--probe", probe, "--json", "--dtype", "float32").stdout)
    assert (metrics["n"], metrics["left_out"]) == (70, {"no_context": 1})
    assert metrics["coverage"] == sum(each["accepted"] for each in scores) / 70
    assert {"accuracy", "prr", "auroc", "ece", "risk"} < set(metrics)
    assert "prr" in metrics["baselines"]["perplexity"]
    assert method == "paper" or metrics["auroc"] > 0.8


def test_a_real_model_answers_and_is_graded_against_references(tmp_path):
    rows = []
    for index, row in enumerate(labelled_rows(24)):
        year = row["context"][0][-5:-1]
        has_answer = index % 3 > 0
        context = row["context"] if has_answer else row["context"][1:]
        rows.append({"question": row["question"], "context": context, "references": [year] if has_answer else []})
    fitted = calibrate(rows, model=SMALL_MODEL, max_new_tokens=20)
    assert 0.5 < fitted.metrics["accuracy"] < 0.8
    assert fitted.metrics["auroc"] > 0.9
    fitted.save(tmp_path / "probe")
    score = Scorer.load(probe=tmp_path / "probe").answer(QUESTION, PASSAGE)
    assert score.accepted
    assert score.calibrated
    assert score.mode == "same_pass"


def test_the_order_of_rows_does_not_matter(tiny_folder):
    first, second = (calibrate(rows, tiny_folder, dtype="float32") for rows in (ROWS, ROWS[::-1]))
    assert first.probe.id == second.probe.id


def test_a_useless_probe_says_so(fit):
    chance = random.Random(0)
    summary = fit([row | {"correct": chance.random() < 0.5} for row in ROWS]).stdout
    assert "no better than chance" in summary
    assert "no better than perplexity" in summary


def test_a_risk_sets_the_threshold(tiny_folder):
    strict, lax = (calibrate(ROWS, tiny_folder, max_risk=risk, dtype="float32") for risk in (0.1, 0.3))
    assert strict.probe.info.threshold < lax.probe.info.threshold
    assert strict.metrics["coverage"] < lax.metrics["coverage"]
    assert "estimate" in strict.summary


def test_a_guarantee_is_given_or_its_price_is_named(fit, tmp_path):
    rows = labelled_rows(160, noise=0)
    assert "labels might do" in error_line(fit(rows, "--certify", "--max-risk", 0.03))
    assert not (tmp_path / "probe").exists()
    summary = fit(rows, "--certify", "--max-risk", 0.2).stdout
    assert "Certified" in summary
    assert "on 80 answers" in summary


def test_an_apps_own_prompt_is_stored_and_scored_in_the_same_pass(fit, tmp_path):
    turns = [{"role": "system", "content": "Use {{this}}: {context}"}, {"role": "human", "content": "{input}"}]
    (tmp_path / "prompt.json").write_text(json.dumps(turns))
    fit([row | {"writer": "self"} for row in ROWS[:24]], "--prompt", tmp_path / "prompt.json")
    messages = [{"role": "system", "content": f"Use {{this}}: {PASSAGE}"}, {"role": "user", "content": QUESTION}]
    score = Scorer.load(probe=tmp_path / "probe").chat(messages, max_new_tokens=4).score
    assert (score.status, score.mode) == ("scored", "same_pass")


def test_a_pretrained_probe_is_not_calibrated_and_can_be_started_from(cli, fit, write_rows, tiny_folder, tmp_path):
    cli("pretrain", write_rows(ROWS), "--model", tiny_folder, "--out", tmp_path / "first", "--dtype", "float32")
    assert not Scorer.load(probe=tmp_path / "first").score(QUESTION, PASSAGE, RIGHT).calibrated
    result = fit(labelled_rows(24, seed=2), "--start-from", tmp_path / "first")
    assert result.exit_code == 0
    assert "Contrasting" not in result.stderr


@pytest.mark.parametrize("name", ["chain", "index", "function", "coroutine", "broken", "absent"])
def test_the_apps_retriever_fills_in_the_passages(cli, write_rows, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"app_{name}.py").write_text(APP)
    result = cli("check", write_rows([{"question": "q"}]), "--retriever", f"app_{name}:{name}")
    if cause := {"broken": "line 1: the retriever failed: TimeoutError", "absent": "cannot load"}.get(name):
        assert result.exit_code == 1
        assert cause in result.stderr
    else:
        assert read_lines(result.stdout) == [{"question": "q", "context": ["found"]}]


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (ROWS[:5], [], "too few rows: 5"),
        ([row | {"correct": True} for row in ROWS], [], "one class only"),
        ([{"question": "q"}], [], "no context column"),
        ([*ROWS, {"context": "c"}], [], "line 65"),
        ([{"question": "q", "context": "c"}] * 20, [], "neither references nor labels"),
        ([*ROWS, {"question": "q", "context": "c", "references": "r"}], [], "a probe is for one kind"),
        (ROWS, ["--max-risk", 10], "between 0 and 1"),
        (ROWS, ["--certify"], "needs --max-risk"),
        (ROWS, ["--prompt", "absent.txt"], "cannot read the prompt"),
        (ROWS, ["--grader", "oracle"], "no grader"),
        (ROWS, [], "cannot load the model"),
    ],
)
def test_bad_input_is_one_line_before_the_model_loads_and_harms_no_probe(fit, tiny_probe, tmp_path, rows, flags, cause):
    shutil.copytree(tiny_probe, tmp_path / "probe")
    assert cause in error_line(fit(rows, *flags, model=tmp_path / "no" / "model"))
    assert all((tmp_path / "probe" / each.name).read_bytes() == each.read_bytes() for each in tiny_probe.iterdir())


def test_a_full_disk_harms_no_probe(fit, tiny_probe, tmp_path, monkeypatch):
    shutil.copytree(tiny_probe, tmp_path / "probe")
    room = iter([None, None])

    def sync(_file):
        if next(room, "full"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    assert "No space left" in error_line(fit(ROWS[:40]))
    kept = {each.name: each.read_bytes() for each in (tmp_path / "probe").iterdir()}
    assert kept == {each.name: each.read_bytes() for each in tiny_probe.iterdir()}


def test_a_folder_with_other_files_is_not_written_to(fit, tmp_path):
    (tmp_path / "probe").mkdir()
    (tmp_path / "probe" / "README.md").write_text("mine")
    assert "holds other files" in error_line(fit(ROWS))


@pytest.mark.parametrize("command", ["score", "evaluate"])
def test_a_missing_file_a_damaged_probe_and_another_model_are_one_line(cli, write_rows, tiny_probe, tmp_path, command):
    rows, damaged = write_rows(ROWS), shutil.copytree(tiny_probe, tmp_path / "damaged")
    (damaged / "probe.json").write_text("{")
    assert "does not exist" in error_line(cli(command, tmp_path / "absent.jsonl", "--probe", tiny_probe))
    assert "damaged" in error_line(cli(command, rows, "--probe", damaged))
    assert "was fitted for" in error_line(cli(command, rows, "--probe", tiny_probe, "--model", SMALL_MODEL))


def test_evaluate_fails_a_job_below_the_bar(cli, write_rows, tiny_probe):
    arguments = ["evaluate", write_rows(labelled_rows(70, seed=1)), "--probe", tiny_probe, "--dtype", "float32"]
    assert cli(*arguments, "--min-prr", 0.2, "--max-risk", 0.5).exit_code == 0
    missed = cli(*arguments, "--min-prr", 0.999)
    assert missed.exit_code == 3
    assert "Missed --min-prr" in missed.stderr


def test_evaluate_copes_with_one_class(tiny_probe):
    metrics = evaluate([row | {"correct": True} for row in labelled_rows(5, seed=1)], tiny_probe, dtype="float32")
    assert json.loads(json.dumps(metrics, allow_nan=False))["prr"] is None


def test_evaluate_leaves_out_the_rows_that_were_fitted(cli, write_rows, tiny_probe):
    assert "fitted on every row" in error_line(cli("evaluate", write_rows(ROWS[:20]), "--probe", tiny_probe))
    fresh = labelled_rows(12, seed=1)
    saved_again = [row | {"id": None, "context": "\r\n".join(row["context"])} for row in ROWS[:9]]
    alone = evaluate(fresh, tiny_probe, dtype="float32")
    assert evaluate(saved_again + fresh, tiny_probe, dtype="float32") == alone | {"left_out": {"fitted": 9}}


def test_calibrating_again_learns_only_from_new_rows_and_remembers_all(tiny_probe, tiny_folder):
    fresh = labelled_rows(24, seed=2)
    again = calibrate(ROWS + fresh, tiny_folder, start_from=tiny_probe, dtype="float32")
    assert again.metrics["n"] == 24
    assert "Left out: 64 that the given probe was fitted on." in again.summary
    with pytest.raises(FeatureGapError, match="fitted on every row"):
        evaluate(ROWS + fresh, again.probe, dtype="float32")


def test_a_probe_that_records_one_digest_of_all_its_rows_refuses_them_too(tiny_probe):
    keys = sorted(digest([row["question"], "\n\n".join(row["context"]), row["answer"]]) for row in ROWS)
    probe = load_probe(tiny_probe)
    info = probe.info.model_copy(update={"fitted_rows": "", "metrics": {"rows_digest": digest(keys)}})
    with pytest.raises(FeatureGapError, match="fitted on every row"):
        evaluate(ROWS, replace(probe, info=info), dtype="float32")
