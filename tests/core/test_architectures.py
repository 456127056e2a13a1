"""Checkpoints that are not plain decoders give what their own forward pass and `generate` give."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.engine.model import LanguageModel, pick_dtype
from featuregap_rag.probe.store import INFO_FILE, SHIPPED, load_probe
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE
from tests.core.test_exactness import ROWS, results_of
from tests.support import PASSAGE, QUESTION, RIGHT, SMALL_MODEL, tiny_model, tiny_tokenizer

SHARED_KEYS = {
    "num_kv_shared_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "sliding_window": 24,
    "vocab_size_per_layer_input": 480,
    "hidden_size_per_layer_input": 8,
}
LLAMA_4 = {"attention_chunk_size": 24, "intermediate_size_mlp": 64, "num_local_experts": 2}
KINDS = {
    "shared keys": ("gemma4_text", SHARED_KEYS | {"global_head_dim": 8}),
    "several streams": ("gemma3n_text", SHARED_KEYS | {"laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 4}),
    "chunks": ("llama4_text", LLAMA_4),
    "chunks and a temperature": ("llama4_text", LLAMA_4 | {"floor_scale": 16}),
}


def prompt_of(model, row):
    return model.encoder.prompt(DEFAULT_TEMPLATE.fill(*row))


def generated(module, prompt):
    ids = torch.tensor([prompt.ids])
    written = module.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=9, do_sample=False)
    return written[0, len(prompt.ids) :].tolist()


@torch.no_grad()
def assert_is_plain(trace, eager, prompt, answer_ids):
    plain = eager(torch.tensor([prompt.ids + answer_ids]), output_attentions=True)
    predicting = slice(len(prompt.ids) - 1, -1)
    log_p = plain.logits[0, predicting].log_softmax(-1)[range(len(answer_ids)), answer_ids]
    weights = torch.cat(plain.attentions, 1)[0, :, predicting, prompt.context.start : prompt.context.stop]
    assert trace.states.shape == (4, len(answer_ids) + 1, 32)
    np.testing.assert_allclose(trace.statistics[:-1, 0], log_p, atol=1e-3)
    np.testing.assert_allclose(trace.attention[:, :-1, 0], weights.sum(-1), atol=1e-3)


@pytest.mark.parametrize("name", KINDS)
def test_writing_and_rereading_equal_a_plain_pass(name):
    kind, settings = KINDS[name]
    fast, eager = (tiny_model(kind, attention=each, **settings) for each in ("sdpa", "eager"))
    model = LanguageModel.load(fast, tiny_tokenizer())
    for row, written, reread in zip(ROWS, results_of(model, ROWS), results_of(model, ROWS, [RIGHT] * 3), strict=True):
        prompt = prompt_of(model, row)
        assert_is_plain(written.trace, eager, prompt, generated(eager, prompt)[: len(written.trace.spans)])
        assert_is_plain(reread.trace, eager, prompt, model.encoder.answer(prompt, RIGHT)[0])


@pytest.mark.parametrize("past_the_switch", [-12, -4], ids=["stays short", "crosses it while writing"])
def test_longrope_rows_are_written_as_generate_writes_them_alone(past_the_switch):
    tokenizer = tiny_tokenizer()
    switch = len(prompt_of(LanguageModel.load(tiny_model(), tokenizer), ROWS[0]).ids) - past_the_switch
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    module = tiny_model("phi3", original_max_position_embeddings=switch, rope_parameters=rope)
    model = LanguageModel.load(module, tokenizer)
    for row, written, reread in zip(ROWS, results_of(model, ROWS), results_of(model, ROWS, [RIGHT] * 3), strict=True):
        ids = torch.tensor([prompt_of(model, row).ids])
        plain = module.generate(ids, max_new_tokens=9, output_logits=True, return_dict_in_generate=True)
        best = torch.cat(plain.logits).log_softmax(-1).amax(-1)[: len(written.trace.spans)]
        np.testing.assert_allclose(written.trace.statistics[:-1, 0], best, atol=1e-3)
        torch.testing.assert_close(reread.trace.states, results_of(model, [row], [RIGHT])[0].trace.states)


@pytest.mark.parametrize("setting", [{"repetition_penalty": 3.0}, {"no_repeat_ngram_size": 1}], ids=str)
def test_a_checkpoints_penalties_are_applied_as_by_generate(setting):
    module, tokenizer = tiny_model(), tiny_tokenizer()
    without = [result.answer for result in results_of(LanguageModel.load(module, tokenizer), ROWS)]
    module.generation_config.update(**setting)
    model = LanguageModel.load(module, tokenizer)
    answers = [result.answer for result in results_of(model, ROWS)]
    assert answers == [tokenizer.decode(generated(module, prompt_of(model, row)), True).strip() for row in ROWS]
    assert answers != without


def test_a_checkpoint_with_a_vision_tower_loads_by_name(tmp_path):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tiny_model("mistral").config.to_dict()
    config = AutoConfig.for_model("mistral3", text_config=text, vision_config=vision | {"model_type": "pixtral"})
    AutoModelForImageTextToText.from_config(config).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    scorer = Scorer.load(tmp_path, dtype="float32")
    assert scorer.score(QUESTION, PASSAGE, RIGHT).status == "scored"
    assert scorer.answer(QUESTION, PASSAGE, max_new_tokens=4).status != "error"


def test_gemma_3_never_runs_in_float16():
    assert pick_dtype("mps", "llama") == torch.float16
    assert pick_dtype("mps", "gemma3") == torch.float32
    with pytest.raises(FeatureGapError, match="gemma3_text models overflow in float16"):
        Scorer.load(tiny_model("gemma3_text").half(), tokenizer=tiny_tokenizer())


def test_a_hub_model_knows_its_commit_and_a_folder_has_none(tiny_folder):
    commit = LocalReader(SMALL_MODEL, dtype="bfloat16").facts.revision
    assert re.fullmatch("[0-9a-f]{40}", commit)
    assert LanguageModel.load(SMALL_MODEL, dtype="bfloat16", revision=commit).revision == commit
    assert LanguageModel.load(tiny_folder, revision=commit).revision is None


def test_a_model_is_loaded_at_the_commit_that_its_probe_records(monkeypatch, tmp_path):
    (tmp_path / "pinned").mkdir()
    (tmp_path / "pinned" / INFO_FILE).write_text(json.dumps({"model": SMALL_MODEL, "revision": "shipped"}))
    monkeypatch.setattr("featuregap_rag.probe.choice.SHIPPED", tmp_path)
    probe = load_probe(SHIPPED / "smollm2-135m-auto-self")
    probe = replace(probe, info=probe.info.model_copy(update={"revision": "given"}))

    def refuse(_name, revision):
        raise LookupError(f"asked for {revision}")

    monkeypatch.setattr("featuregap_rag.engine.model.resolve_revision", refuse)
    for given, revision in [((SMALL_MODEL,), "shipped"), ((None, probe), "given"), (("some/other", probe), None)]:
        with pytest.raises(FeatureGapError, match=f"asked for {revision}"):
            Scorer.load(*given)
