"""The benchmarks of time, on tiny random-weight models. No time is asserted."""

import pytest
import torch
from transformers import ModernBertConfig

from benchmarks import store
from benchmarks.cost import checker, encoder, gpu, speed, tables
from featuregap_rag import Scorer
from featuregap_rag.engine.checking.adapter import Adapter
from featuregap_rag.engine.model import LanguageModel
from tests.support import PASSAGE, counting_passes, tiny_tokenizer, tokens_in

SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 6, "num_attention_heads": 4}


@pytest.fixture(autouse=True)
def _quick(monkeypatch, tmp_path):
    monkeypatch.setattr(speed, "_STREAMED_SECONDS", 0)
    monkeypatch.setattr(speed, "_ANSWER_TOKENS", 3)
    monkeypatch.setattr(speed, "peak_megabytes", speed.seconds)  # the real one slows the whole process's malloc
    monkeypatch.setattr(speed.shutil, "which", lambda _program: None)  # llama.cpp may be installed, or not
    monkeypatch.setattr(store, "RESULTS", tmp_path)


@pytest.fixture
def tiny_encoder(monkeypatch):
    monkeypatch.setattr(encoder, "ModernBertConfig", lambda: ModernBertConfig(**SHAPE))


@pytest.fixture(scope="module")
def model():
    tokenizer = tiny_tokenizer()
    shape = SHAPE | {"num_key_value_heads": 2, "vocab_size": len(tokenizer) + 8}
    return LanguageModel.load(gpu.random_model(shape, tokenizer, "cpu", torch.float32), tokenizer)


def test_the_gpu_benchmark_rereads_with_a_checker_and_trains_exactly(model):
    rows = list(gpu.measure(model.module, model.encoder.tokenizer, {60: 1}))
    assert [row["work"] for row in rows if "error" in row] == ["states", "checker", "training step"]
    assert gpu.inexact(rows, torch.float32) == []

    store.save("speed_gpu", rows)
    titles = [line[0] for line in tables.gpu()]
    assert "A cold reread" in titles
    assert "A training step of the checker" in titles


def test_the_gpu_benchmark_notices_an_adapter_that_is_left_off(model, monkeypatch):
    monkeypatch.setattr(Adapter, "switch_on", lambda *_: None)
    torch.manual_seed(0)
    error = checker.reread_error(model, checker.random_network(model), PASSAGE)
    assert gpu.inexact([{"error": error}], torch.bfloat16)


def test_the_gpu_benchmark_notices_a_step_that_learns_nothing(model, monkeypatch):
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda _: None)
    with pytest.raises(AssertionError, match="did not lower the loss"):
        checker.training_step(model, PASSAGE)


def test_the_encoder_has_the_shape_of_modernbert_base():
    weights = encoder.random_encoder(torch.device("meta"), torch.float32).num_parameters()
    assert weights // 10**6 == 149


def test_the_encoder_reads_as_many_tokens_as_the_checker(model, tiny_encoder, monkeypatch):
    probe = gpu.probe_for_timing(gpu.own_reading(model, PASSAGE), checker.random_network(model).frozen())
    bench = speed.Bench(Scorer.load(model.module, probe, tokenizer=model.encoder.tokenizer, cache_bytes=0))
    with counting_passes(bench.scorer) as passes:
        bench.reread(PASSAGE)

    lengths = []
    monkeypatch.setattr(encoder, "classify", lambda _encoder, tokens: lengths.append(tokens))
    bench.encoder_pass()(PASSAGE)
    assert lengths == [tokens_in(passes)]


def test_rereads_stores_only_the_short_rows(tiny_folder, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "DEFAULT", tiny_folder)
    with pytest.raises(AssertionError, match="not given its shipped checker"):
        speed.main("rereads", tiny_folder)

    model = LanguageModel.load(tiny_folder, dtype="float32")
    probe = gpu.probe_for_timing(gpu.own_reading(model, PASSAGE), checker.random_network(model).frozen())
    scorer = Scorer.load(tiny_folder, probe, dtype="float32")
    monkeypatch.setattr(Scorer, "load", lambda _name: scorer)
    speed.main("rereads", tiny_folder)
    (stored,) = tmp_path.rglob("*.csv")
    assert stored.name == "rereads.csv"
    _, *lines = tables.ratios(f"speed/{stored.parent.name}/rereads")
    assert [line[1] for line in lines] == ["500"] * 4
    assert lines[1][3] == "an encoder of ModernBERT-base's shape"
