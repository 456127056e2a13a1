"""A model that its owner loaded, and goes on using."""

import pytest
import torch
from accelerate import cpu_offload
from peft import LoraConfig, get_peft_model

from featuregap_rag import Scorer
from tests.support import PASSAGE, QUESTION, RIGHT, tiny_model, tiny_tokenizer


def uncertainty(scorer):
    return scorer.score(QUESTION, PASSAGE, RIGHT).uncertainty


def fresh(model):
    return Scorer.load(model, tokenizer=tiny_tokenizer())


def test_scores_follow_changed_weights():
    model = tiny_model()
    scorer = fresh(model)
    before = uncertainty(scorer)
    model.model.layers[1].mlp.up_proj.weight.data += 0.3
    assert uncertainty(scorer) == uncertainty(fresh(model)) != before


def test_scores_follow_a_switched_adapter():
    model = get_peft_model(tiny_model(), LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False))
    scorer = fresh(model)
    adapted = uncertainty(scorer)
    with model.disable_adapter():
        assert uncertainty(scorer) == pytest.approx(uncertainty(fresh(tiny_model())))
        assert uncertainty(scorer) != adapted
    assert uncertainty(scorer) == adapted


def test_a_probe_does_not_score_for_a_model_that_has_changed(tiny_probe):
    model = tiny_model()
    scorer = Scorer.load(model, tiny_probe, tokenizer=tiny_tokenizer())
    model.model.layers[1].mlp.up_proj.weight.data += 0.3
    score = scorer.score(QUESTION, PASSAGE, RIGHT)
    assert score.status == "error"
    assert "the model has changed" in score.detail


def test_a_model_in_training_stays_so_and_is_read_without_dropout():
    model = tiny_model(attention_dropout=0.5, kind="gpt2").train()
    assert uncertainty(fresh(model)) == uncertainty(fresh(model))
    assert all(part.training for part in model.modules())


def test_a_device_may_be_an_object(tiny_folder):
    assert uncertainty(Scorer.load(tiny_folder, device=torch.device("cpu"))) is not None


def test_offloaded_embeddings_score_alike():
    offloaded = cpu_offload(tiny_model(), torch.device("cpu"))
    assert uncertainty(fresh(offloaded)) == pytest.approx(uncertainty(fresh(tiny_model())), abs=1e-5)
