import subprocess

import pytest

from featuregap_rag.calibrate import calibrate
from featuregap_rag.probe.store import load_probe
from tests.support import COMMAND, labelled_rows

pytestmark = pytest.mark.usefixtures("empty_cache")


def test_only_what_changed_is_redone(tiny_folder, tasks_done, cli):
    rows = [row | {"references": [row["context"][0][-5:-1]]} for row in labelled_rows(25)]
    calibrate(rows[:24], tiny_folder)
    tasks_done.clear()
    calibrate([rows[0] | {"correct": not rows[0]["correct"]}, *rows[1:24]], tiny_folder, max_risk=0.4)
    calibrate([row | {"correct": None} for row in rows[:24]], tiny_folder, grader="match")
    assert not tasks_done
    calibrate(rows, tiny_folder)
    assert {task.prompt.question for task in tasks_done} == {rows[24]["question"]}
    assert "MB" in cli("cache").stdout
    assert "empty" in cli("cache", "--clear").stdout


def test_clearing_leaves_the_users_own_files(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("FEATUREGAP_CACHE", str(tmp_path))
    (tmp_path / "checkers").mkdir()
    for name in ("mine.pt", f"{'0a' * 16}.pt"):
        (tmp_path / "checkers" / name).touch()
    cli("cache", "--clear")
    assert [path.name for path in (tmp_path / "checkers").iterdir()] == ["mine.pt"]


def test_after_a_kill_the_same_command_resumes_and_gives_the_same_probe(
    tiny_folder, write_rows, tmp_path, monkeypatch, tasks_done
):
    rows = write_rows(labelled_rows(100))
    command = [*COMMAND, "calibrate", rows, "--model", tiny_folder, "--out", tmp_path / "probe"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        assert "s left" in next(line for line in run.stderr if line.startswith("Reading answers"))
        run.kill()
    assert not (tmp_path / "probe").exists()
    calibrate(rows, tiny_folder, tmp_path / "probe")
    resumed = len(tasks_done)
    monkeypatch.setenv("FEATUREGAP_CACHE", str(tmp_path / "another"))
    assert calibrate(rows, tiny_folder).probe.id == load_probe(tmp_path / "probe").id
    assert resumed < len(tasks_done) - resumed
