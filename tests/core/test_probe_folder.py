import functools
import json
import shutil

import huggingface_hub
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from featuregap_rag import FeatureGapError, FeatureGapWarning, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.probe.store import load_probe
from tests.support import PASSAGE, QUESTION, RIGHT, labelled_rows, tiny_model, tiny_tokenizer

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def copy(tiny_probe, tmp_path):
    return shutil.copytree(tiny_probe, tmp_path / "copy")


def test_a_folder_holds_json_tensors_and_a_card_and_none_of_the_rows(tiny_probe):
    files = {path.name: path.read_bytes() for path in tiny_probe.iterdir()}
    assert set(files) == {"probe.json", "probe.safetensors", "README.md"}
    assert not any(word in content for content in files.values() for word in (b"was built", b"row-0"))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_moved_model_in_any_dtype_loads(tiny_probe, tiny_folder, tmp_path, dtype):
    moved = shutil.copytree(tiny_folder, tmp_path / "moved")
    assert Scorer.load(moved, tiny_probe, dtype=dtype).score(QUESTION, PASSAGE, RIGHT).calibrated


def fine_tuned():
    model = tiny_model()
    model.model.layers[2].mlp.up_proj.weight.data += 0.01
    return model


def with_lora():
    return get_peft_model(tiny_model(), LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False))


def rounded_to_eight_bits():
    model = tiny_model()
    for weight in model.parameters():
        weight.data = weight.data.to(torch.float8_e4m3fn).float()
    return model


@pytest.mark.parametrize("make", [fine_tuned, with_lora, rounded_to_eight_bits, lambda: tiny_model("qwen2")])
def test_another_models_probe_is_refused_by_name(tiny_probe, tiny_folder, make):
    with pytest.raises(FeatureGapError, match=f"fitted for {tiny_folder}"):
        Scorer.load(make(), tiny_probe, tokenizer=tiny_tokenizer())


def test_a_probe_in_the_models_place_is_named(tiny_probe):
    with pytest.raises(FeatureGapError, match="is a probe, not a model"):
        Scorer.load(tiny_probe)


def test_another_chat_template_is_refused(tiny_probe):
    with pytest.raises(FeatureGapError, match="chat template"):
        Scorer.load(tiny_model(), tiny_probe, tokenizer=tiny_tokenizer(chat=False))


def test_a_lora_copy_can_be_calibrated():
    model, tokenizer = with_lora(), tiny_tokenizer()
    fitted = calibrate(labelled_rows(24), model, tokenizer=tokenizer)
    assert Scorer.load(model, fitted.probe, tokenizer=tokenizer).score(QUESTION, PASSAGE, RIGHT).calibrated


def test_a_signal_that_the_model_cannot_give_is_left_out_and_named(tiny_probe):
    eager, tokenizer = tiny_model(attention="eager"), tiny_tokenizer()
    forward = eager.forward
    eager.forward = functools.wraps(forward)(lambda *args, **options: forward(*args, **options))  # so it runs alone
    fitted = calibrate(labelled_rows(24, seed=77), eager, tokenizer=tokenizer)
    assert "attention" not in fitted.probe.heads
    assert "attention is left out" in fitted.summary
    with pytest.warns(FeatureGapWarning, match="attention cannot be read"):
        score = Scorer.load(eager, tiny_probe, tokenizer=tokenizer).score(QUESTION, PASSAGE, RIGHT)
    assert score.status == "scored"
    assert "attention" not in score.contributions
    assert not score.calibrated


def test_a_newer_format_asks_for_an_upgrade(copy):
    stored = json.loads((copy / "probe.json").read_text())
    (copy / "probe.json").write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(FeatureGapError, match=r"format 99.*upgrade"):
        Scorer.load(probe=copy)


def test_a_probe_loads_by_its_repository_id(tiny_probe, monkeypatch):
    asked = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: asked.append(name) or tiny_probe)
    assert Scorer.load(probe="team/ferry-probe").score(QUESTION, PASSAGE, RIGHT).probe_id == load_probe(tiny_probe).id
    assert asked == ["team/ferry-probe"]


def test_damage_is_named_or_harmless(tiny_probe, copy):
    info, tensors = json.loads((copy / "probe.json").read_text()), (copy / "probe.safetensors").read_bytes()

    @settings(derandomize=True, max_examples=150, deadline=None, database=None)
    @given(st.sampled_from(sorted(info)), JSON)
    def with_any_value(field, value):
        (copy / "probe.json").write_text(json.dumps(info | {field: value}))
        try:
            probe = load_probe(copy)
        except FeatureGapError as error:
            assert "damaged" in str(error) or "newer" in str(error)
        else:
            assert 0 <= probe.uncertainty({}) <= 1
            assert set(probe.heads) == set(info["signals"])

    @settings(derandomize=True, max_examples=40, deadline=None, database=None)
    @given(st.integers(0, len(tensors) - 1), st.booleans())
    def with_any_byte(place, cut):
        (copy / "probe.json").write_text(json.dumps(info))
        rest = b"" if cut else bytes([tensors[place] ^ 1]) + tensors[place + 1 :]
        (copy / "probe.safetensors").write_bytes(tensors[:place] + rest)
        with pytest.raises(FeatureGapError, match="damaged"):
            load_probe(copy)

    with_any_value()
    with_any_byte()
