"""The comparison's commands from rows to tables, on a model that has no shipped probe."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import sets, store
from benchmarks.comparison import __main__ as commands
from benchmarks.comparison import generation, splits, tables
from tests.support import labelled_rows

SIZES = ("--rows", "8", "--labels", "48")


class WordOverlap:
    """Stands in for the second models, which would take minutes over a random model's long samples."""

    def __init__(self, *names):
        self.names = names

    def infer(self, pairs):
        return np.array([(1.0, 0.0) if claim.split()[-1] in premise else (0.1, 0.6) for premise, claim in pairs])

    def embed(self, texts):
        return np.array([(np.cos(len(text) / 99), np.sin(len(text) / 99)) for text in texts])


@pytest.fixture
def run(tmp_path, monkeypatch, tiny_folder):
    for seed, (name, split) in enumerate((name, split) for name in "ab" for split in ("calibration", "test")):
        (tmp_path / name).mkdir(exist_ok=True)
        rows = "\n".join(map(json.dumps, labelled_rows(48, seed, noise=0)))
        (tmp_path / name / f"{split}.jsonl").write_text(rows, encoding="utf-8")
    monkeypatch.setattr(sets, "DATA", tmp_path)
    monkeypatch.setattr(splits, "TUNING_ROWS", 6)
    monkeypatch.setattr(commands, "TextModels", WordOverlap)
    monkeypatch.setattr(tables, "mean_of", lambda parts, of: f"{np.mean([*map(of, parts)]):.2f}")  # no bootstrap
    for module in (store, tables):
        monkeypatch.setattr(module, "RESULTS", tmp_path / "results")

    def table(*arguments):
        result = CliRunner().invoke(commands.main, [*arguments, "--model", tiny_folder], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        lines = [line.strip("| ").split(" | ") for line in result.stdout.splitlines()]
        return {name: cells for name, *cells in lines}

    return table


def test_every_method_is_scored_and_a_second_run_samples_nothing(run, monkeypatch):
    table = run("methods", "--set", "a", *SIZES)
    assert all(np.isfinite(float(table[name][0])) for name in (tables.BASELINES | tables.OURS).values())
    assert table["MiniCheck"][0] == "1.00"  # a wrong answer's year is not in its context
    monkeypatch.delattr(generation, "read_tasks")
    assert run("methods", "--set", "a", *SIZES) == table


def test_the_diagonal_of_the_transfer_matrix_is_each_sets_own_fit(run):
    table = run("experiments", "--set", "a", "--set", "b", *SIZES)
    diagonal = [table["`paper`, fitted on a"][0], table["`paper`, fitted on b"][1]]
    assert diagonal == table["`paper`, all labels"][:2]
    assert table["`paper`, fitted on a"][:2] != table["`paper`, fitted on b"][:2]
