"""What `featuregap inspect` and the model card say of a probe."""

from dataclasses import replace

from featuregap_rag.calibrate.report import model_card, probe_facts
from featuregap_rag.probe.store import SHIPPED, load_probe
from tests.support import ROOT

RELEASED = ROOT / "tests/fixtures/probe-1"


def changed(probe, **info):
    return replace(probe, info=probe.info.model_copy(update=info))


def test_a_pretrained_probe_states_its_revision_languages_prompts_and_companion():
    other = changed(load_probe(RELEASED), writer="other", bias=1.0)
    info = {"revision": "abc123", "languages": {"en": True, "de": True, "zh": False}, "any_prompt": True}
    probe = changed(other, writer="self", bias=0.0, calibrated=False, metrics={}, **info)
    facts = probe_facts(replace(probe, companion=other))
    assert facts["Revision"] == "abc123"
    assert facts["Languages"] == "de, en"
    assert facts["Reads too poorly"] == "zh"
    assert facts["Prompts"].startswith("any")
    assert facts["Companion"] == f"{other.id}, for another writer's answers"
    assert "model-labelled" in facts["Pretrained with"]


def test_a_probe_claims_nothing_that_it_does_not_record():
    facts = probe_facts(load_probe(RELEASED))
    assert facts.keys().isdisjoint({"Revision", "Languages", "Companion", "Pretrained with"})
    assert facts["Prompts"] == "only the one below"
    assert "Pretrained with" not in probe_facts(changed(load_probe(RELEASED), calibrated=False))


def test_the_probe_for_log_probabilities_names_no_model_and_no_prompt(cli):
    card, shown = model_card(load_probe(SHIPPED / "logprobs")), cli("inspect", SHIPPED / "logprobs").stdout
    assert "Scorer.from_logprobs" in card
    assert "base_model" not in card
    assert "log-probabilities" in shown
    assert "{context}" not in card + shown
