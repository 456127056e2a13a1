"""Rereads in 8 bits, against float32."""

import numpy as np
import pytest
import torch

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.engine.kernels import cpu_has_bfloat16, cpu_has_int8
from featuregap_rag.engine.model import pick_device
from featuregap_rag.probe.choice import DEFAULT_MODEL
from featuregap_rag.signals.checker import FAULTS
from featuregap_rag.signals.reading import PERPLEXITY
from tests.core.test_checker import RIGHT, WRONG, random_network
from tests.support import PASSAGE, QUESTION, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.skipif(not cpu_has_int8(), reason="needs AVX2")


def results_by_dtype(folder, task):
    results = []
    for dtype in ("float32", "int8"):
        (batch,) = LocalReader(folder, tiny_tokenizer(), "cpu", dtype).read([{"row": task}])
        results.append(batch["row"])
    return results


@pytest.mark.parametrize("kind", ["llama", "qwen2", "phi3", "granite"])
def test_a_reread_is_rounded_a_little_and_writing_not_at_all(kind, tmp_path):
    module = tiny_model(kind, num_hidden_layers=6).bfloat16()
    module.save_pretrained(tmp_path)
    framing = Framing(max_new_tokens=6, checker=random_network(module.float())[1].frozen())

    exact, rounded = results_by_dtype(tmp_path, framing.task(RIGHT, ()))
    error = np.abs(exact.reading[FAULTS] - rounded.reading[FAULTS]).mean()
    assert 0 < error < 0.2 * exact.reading[FAULTS].std()

    exact, rounded = results_by_dtype(tmp_path, Framing(max_new_tokens=6).task(Row(QUESTION, PASSAGE), (PERPLEXITY,)))
    assert rounded.answer == exact.answer
    assert rounded.reading[PERPLEXITY] == pytest.approx(exact.reading[PERPLEXITY], abs=1e-4)


@pytest.mark.skipif(cpu_has_bfloat16() or pick_device() != "cpu", reason="there is a faster dtype")
def test_only_the_default_model_is_rounded_unasked(tiny_folder):
    assert LocalReader(DEFAULT_MODEL).facts.dtype == "int8"
    assert LocalReader(tiny_folder).facts.dtype == str(torch.float32)


def test_the_shipped_checker_gives_nearly_the_same_scores(default_scorer):
    rounded = Scorer.load(device="cpu", dtype="int8")
    for row in (RIGHT, WRONG):
        expected = default_scorer.score(row.question, row.context, row.answer)
        score = rounded.score(row.question, row.context, row.answer)
        assert score.uncertainty == pytest.approx(expected.uncertainty, abs=0.05)
        assert score.accepted == row.correct


@pytest.mark.skipif(cpu_has_bfloat16() or pick_device() != "cpu", reason="there is a faster dtype")
def test_a_default_model_that_cannot_be_rounded_runs_in_float32(tiny_folder, monkeypatch):
    monkeypatch.setattr("featuregap_rag.engine.model.DEFAULT_MODEL", tiny_folder)
    monkeypatch.setattr("featuregap_rag.engine.architecture.shared_pass_limit", lambda *_: 0)
    assert LocalReader(tiny_folder).facts.dtype == str(torch.float32)
    with pytest.raises(FeatureGapError, match="cannot run in int8"):
        LocalReader(tiny_folder, dtype="int8")


def test_int8_is_refused_off_the_cpu(tiny_folder):
    with pytest.raises(FeatureGapError, match="only on a CPU"):
        Scorer.load(tiny_folder, device="cuda", dtype="int8")
