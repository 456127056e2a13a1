"""What the package promises as a whole: its names, its layers, its install and its stored formats."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from featuregap_rag import Scorer
from featuregap_rag.calibrate.data.files import read_rows
from tests.support import ROOT, read_lines

FIXTURES = Path(__file__).parent / "fixtures"
PUBLIC = {
    "": "FeatureGapError FeatureGapWarning Outcome Policy Score Scorer",
    ".retrieval": "fallback more_passages rewritten_query",
    ".display": "html terminal",
    ".calibrate": "calibrate evaluate pretrain",
    ".integrations.langchain": "ChatFeatureGap FeatureGapCallback FeatureGapMiddleware get_score get_sources guard",
    ".integrations.llama_index": "FeatureGapChatEngine FeatureGapEvaluator FeatureGapLLM FeatureGapPostprocessor "
    "FeatureGapQueryEngine get_score get_sources guard",
    ".integrations.server": "create_app",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names(name):
    module = importlib.import_module(f"featuregap_rag{name}")
    assert module.__all__ == PUBLIC[name].split()
    assert all(getattr(module, each) for each in module.__all__)


def test_help_and_check_import_no_torch(write_rows):
    rows = write_rows([{"question": "q", "context": "c"}])
    program = (
        "import sys; from featuregap_rag.calibrate.cli import main\n"
        f"for arguments in (['--help'], ['calibrate', '--help'], ['check', {str(rows)!r}]):\n"
        "    main(arguments, standalone_mode=False)\n"
        "print('torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "--max-risk" in output
    assert output.endswith("False\n")


def test_a_missing_framework_names_its_extra():
    program = "import sys; sys.modules['llama_index'] = None; import featuregap_rag.integrations.llama_index"
    assert (
        'pip install "llama-index-core>='
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    assert [each.name for each in site.iterdir() if each.name != "bin" and not each.suffix] == ["featuregap_rag"]
    assert all((site / "featuregap_rag" / each).exists() for each in ("py.typed", "calibrate/report/report.js"))
    program = "from featuregap_rag.calibrate import cli; print(cli.__file__)\ncli.main(['demo', '--dtype', 'float32'])"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=site, text=True)
    assert output.startswith(str(site))
    assert output.count("Q: ") == 6
    right, wrong = (part.strip() for part in output.split("in the style of a hosted model")[1:])
    assert "accepted: " in right
    assert "rejected: " in wrong
    assert wrong.partition("Doubtful words: ")[2] == "after"
    assert (site / "featuregap_rag/calibrate/data/practice/train/a1.toml").exists()


@pytest.mark.parametrize(
    ("probe", "log"), [("probe-1", "log-1.jsonl"), ("probe-2", "probe-2.log.jsonl"), ("probe-3", "probe-3.log.jsonl")]
)
def test_a_stored_probe_gives_the_scores_in_its_log(probe, log):
    scorer = Scorer.load(probe=FIXTURES / probe, dtype="float32")
    for row in read_rows(FIXTURES / log):
        score = scorer.score(row.question, row.context, row.answer)
        assert (score.probe_id, score.status) == (row.score.probe_id, row.score.status)
        own = {name: share for name, share in score.contributions.items() if name != "exact"}  # no probe holds that
        assert own == pytest.approx(row.score.contributions, abs=1e-2)


def test_stored_labels_of_format_1_open_and_resume(cli, tmp_path):
    for name in ("log-1.jsonl", "log-1.labels.jsonl"):
        shutil.copy(FIXTURES / name, tmp_path)
    labels = tmp_path / "log-1.labels.jsonl"
    assert [row.correct for row in read_rows(labels)] == [True, False]
    assert "1 right, 1 wrong, 1 left" in cli("label", tmp_path / "log-1.jsonl", keys="yq").stdout
    assert read_lines(labels)[:3] == read_lines(FIXTURES / labels.name)
