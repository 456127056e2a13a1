"""No command loses a file or a probe, or shows users' text to other accounts."""

import json
import shutil

import pytest

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.calibrate.readings.cache import cache_path
from featuregap_rag.probe.store import load_probe
from tests.support import PASSAGE, QUESTION, RIGHT, ROOT, error_line, labelled_rows

ROWS = labelled_rows(24)


@pytest.fixture
def fit(cli, write_rows, tiny_folder, tmp_path):
    flags = ["--model", tiny_folder, "--out", tmp_path / "probe", "--dtype", "float32"]
    return lambda *more: cli("calibrate", write_rows(ROWS), *flags, *more)


@pytest.fixture(scope="module")
def by_writer(tiny_folder):
    return {writer: calibrate(ROWS, tiny_folder, writer=writer, dtype="float32") for writer in ("self", "other")}


def test_a_report_never_replaces_another_file(fit, cli, write_rows, tiny_probe, tmp_path):
    rows = write_rows(ROWS)
    before = rows.read_bytes()
    assert "choose another name" in error_line(fit("--report", rows))
    assert "choose another name" in error_line(cli("evaluate", rows, "--probe", tiny_probe, "--report", rows))
    assert "made to be shared" in error_line(fit("--report", tmp_path / "probe" / "probe.json"))
    assert rows.read_bytes() == before


def test_pages_are_replaced_until_they_are_edited(fit, tmp_path):
    card, report = tmp_path / "probe" / "README.md", tmp_path / "probe-report.html"
    fit()
    fit()
    assert not list(tmp_path.rglob("*-2.*"))
    assert {path.stat().st_mode & 0o777 for path in (report, cache_path())} == {0o600}
    for page in (card, report):
        page.write_text(page.read_text() + "My notes")
    assert "probe-report-2.html" in fit().stdout
    assert all(page.read_text().endswith("My notes") for page in (card, report))
    assert "# Probe" in card.with_name("README-2.md").read_text()


@pytest.mark.parametrize("is_sealed", [True, False])
def test_an_edited_probe_is_not_replaced(by_writer, tiny_probe, tmp_path, is_sealed):
    source = tiny_probe if is_sealed else ROOT / "tests/fixtures/probe-2"
    by_writer["other"].save(shutil.copytree(source, tmp_path / "untouched"))
    info = shutil.copytree(source, tmp_path / "edited") / "probe.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"threshold": 0.123}))
    with pytest.raises(FeatureGapError, match="was edited"):
        by_writer["other"].save(info.parent)


@pytest.mark.parametrize("writers", [("self", "other"), ("other", "self", "self")])
def test_a_folder_keeps_its_probe_for_the_other_writer(by_writer, tmp_path, writers):
    for writer in writers:
        by_writer[writer].save(tmp_path / "probe")
    stored = load_probe(tmp_path / "probe")
    assert [stored.for_writer(writer).info.writer for writer in by_writer] == list(by_writer)
    assert stored.companion.info.calibrated


def test_the_starting_probe_still_serves_the_other_writer(by_writer, tiny_folder):
    fitted = calibrate(labelled_rows(24, seed=1), tiny_folder, start_from=by_writer["self"].probe, dtype="float32")
    assert fitted.probe.for_writer("self").id == by_writer["self"].probe.id


def test_no_answer_is_scored_by_the_other_writers_probe(by_writer, tiny_scorer):
    scorer = Scorer.load(probe=by_writer["self"].probe, dtype="float32")
    hosted = scorer.score(QUESTION, PASSAGE, RIGHT)
    assert not hosted.calibrated
    assert hosted.uncertainty == pytest.approx(tiny_scorer.score(QUESTION, PASSAGE, RIGHT).uncertainty)
    assert scorer.score(QUESTION, PASSAGE, RIGHT, writer="self").calibrated
