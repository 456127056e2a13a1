"""The checker's engine and its training, on tiny random-weight models."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from featuregap_rag import Scorer
from featuregap_rag.calibrate.calibration import Calibration
from featuregap_rag.calibrate.data.practice.mirrored_part import mirrored_documents
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.calibrate.training import loop
from featuregap_rag.calibrate.training.answers import TrainingAnswer, graded
from featuregap_rag.calibrate.training.averaging import train_averaged_checker
from featuregap_rag.calibrate.training.batches import batches_of
from featuregap_rag.calibrate.training.curriculum import training_rounds
from featuregap_rag.calibrate.training.network import CheckerNetwork, load_for_training
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.signals.checker import FAULTS, REPLY
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE
from tests.support import (
    DISTRACTOR,
    PASSAGE,
    QUESTION,
    counting_passes,
    tiny_model,
    tiny_tokenizer,
    tokens_in,
    wait_until_idle,
)

ANSWER = "It was built in 1998.\n\n- It carries 140 passengers."
HISTORY = [{"role": "user", "content": "Is there a boat?"}, {"role": "assistant", "content": "Yes, the Curlew."}]
RIGHT = Row(QUESTION, [PASSAGE, DISTRACTOR], ANSWER, correct=True, id="a/right", history=HISTORY)
WRONG = replace(RIGHT, answer=ANSWER.replace("1998", "1432"), correct=False, id="a/wrong", faults=[(16, 20)])
DOCUMENT = [TrainingAnswer(RIGHT, "answers"), TrainingAnswer(WRONG, None)]


def random_network(module):
    """A checker whose adapter does something, with weights that half precision holds exactly."""
    model = load_for_training(module, tiny_tokenizer())
    network = CheckerNetwork(model)
    for weight in network.adapter.values():
        weight.data = (torch.randn_like(weight) / 8).half().float()
    network.head.reply.bias.data[0] = 9  # every reply answers
    return model, network


def probe_with(checker, writer):
    return replace(load_probe(SHIPPED / f"prior-auto-{writer}"), claims=checker)


@pytest.fixture(scope="module")
def checked():
    module = tiny_model()
    checker = random_network(module)[1].frozen()
    other = probe_with(checker, "other")
    other = replace(other, heads={name: other.heads[name] for name in ("unbacked", "unanswered")})
    return module, replace(probe_with(checker, "self"), companion=other)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "qwen3", "granite", "gemma2", "phi3"])
def test_the_engine_gives_the_scores_of_the_training_loop(kind):
    module = tiny_model(kind, attention="eager" if kind == "gemma2" else "sdpa")
    model, network = random_network(module)
    (batch,) = batches_of(DOCUMENT, model.encoder, DEFAULT_TEMPLATE)
    with torch.no_grad():
        faults, replies = network.judge(batch, network.read_context(batch.context_ids))

    framing = Framing(checker=network.frozen())
    (read,) = LocalReader(module, tiny_tokenizer()).read([{row.id: framing.task(row, ()) for row in (RIGHT, WRONG)}])
    right, wrong = read["a/right"].reading, read["a/wrong"].reading
    assert right[FAULTS] == pytest.approx(faults[np.concatenate(batch.right_claims)].numpy(), abs=1e-4)
    assert right[REPLY] == pytest.approx(replies[0].numpy(), abs=1e-4)
    shown = faults[batch.faults[0].shown].numpy()
    assert np.abs(wrong[FAULTS][:, None] - shown).min(0).max() < 1e-4


def test_the_adapter_is_off_while_the_model_writes(checked):
    module, probe = checked
    plain, scorer = (Scorer.load(module, given, tokenizer=tiny_tokenizer()) for given in (None, probe))
    expected = plain.answer(QUESTION, PASSAGE, max_new_tokens=12).answer
    scorer.score(QUESTION, PASSAGE, ANSWER)
    written = scorer.answer_batch([(QUESTION, PASSAGE), ("Who?", DISTRACTOR)], max_new_tokens=12)[0]
    assert (written.answer, written.status, written.mode) == (expected, "scored", "same_pass")


def test_a_context_is_read_once_for_writing_checking_and_other_questions(checked):
    scorer = Scorer.load(*checked, tokenizer=tiny_tokenizer())
    context = " ".join([PASSAGE] * 20)
    size = len(tiny_tokenizer()(context)["input_ids"])
    with counting_passes(scorer) as passes:
        scorer.answer(QUESTION, context, max_new_tokens=4)
    assert size < tokens_in(passes) < 1.5 * size
    scorer.score(QUESTION, context, ANSWER)
    with counting_passes(scorer) as passes:
        scorer.score("How many?", context, "140.", history=HISTORY)
    assert tokens_in(passes) < size / 2


def test_it_follows_a_stream_and_gives_the_same_score(checked):
    cold, ahead = (Scorer.load(*checked, tokenizer=tiny_tokenizer()) for _ in range(2))
    with ahead.read_ahead(QUESTION, PASSAGE) as handle:
        wait_until_idle(ahead)
        handle.add(ANSWER)
        wait_until_idle(ahead)
    with counting_passes(ahead) as passes:
        score = ahead.score(QUESTION, PASSAGE, ANSWER)
    assert tokens_in(passes) < 6
    assert score.uncertainty == pytest.approx(cold.score(QUESTION, PASSAGE, ANSWER).uncertainty, abs=1e-4)


def test_it_reads_the_earlier_turns(checked):
    scorer = Scorer.load(*checked, tokenizer=tiny_tokenizer())
    alone, after = (scorer.score(QUESTION, PASSAGE, ANSWER, history=history) for history in (None, HISTORY))
    assert alone.contributions != after.contributions


def test_a_claim_without_a_context_is_never_accepted(checked):
    assert Scorer.load(*checked, tokenizer=tiny_tokenizer()).score(QUESTION, [], ANSWER).status == "no_context"


def test_a_stored_checker_scores_as_before(checked, tmp_path):
    module, probe = checked
    Calibration(probe, None).save(tmp_path / "probe")
    before, after = (Scorer.load(module, given, tokenizer=tiny_tokenizer()) for given in (probe, tmp_path / "probe"))
    expected, score = (scorer.score(QUESTION, PASSAGE, ANSWER) for scorer in (before, after))
    assert (score.probe_id, score.contributions) == (expected.probe_id, pytest.approx(expected.contributions, abs=1e-5))


def test_training_learns_its_twins_and_leaves_the_model_alone(tmp_path):
    module = tiny_model()
    before = {name: weight.clone() for name, weight in module.state_dict().items()}
    seen = []
    model = load_for_training(module, tiny_tokenizer())
    loop.train_checker(
        model, DEFAULT_TEMPLATE, [[(DOCUMENT,)] * 60], tmp_path, lambda *told: seen.append(told[2]["twins"])
    )
    assert seen[-1][0] < seen[0][0] / 2
    assert before.keys() == module.state_dict().keys()
    assert all(torch.equal(weight, before[name]) for name, weight in module.state_dict().items())
    assert all(weight.requires_grad for weight in module.parameters())


def test_training_learns_that_an_answer_without_marks_is_wrong(tmp_path):
    document = [graded(RIGHT), graded(replace(WRONG, faults=None))]
    seen = []
    model = load_for_training(tiny_model(), tiny_tokenizer())
    loop.train_checker(model, DEFAULT_TEMPLATE, [[(document,)] * 60], tmp_path, lambda *told: seen.append(told[2]))
    assert seen[0]["wrong"] == []
    assert seen[-1]["unmarked"][0] < seen[0]["unmarked"][0] / 2


def test_a_stopped_training_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_EVERY", 0)
    model = load_for_training(tiny_model(), tiny_tokenizer())
    rounds = [lessons[:2] for lessons in training_rounds(0.02)]
    (tmp_path / "whole").mkdir()
    whole = loop.train_checker(model, DEFAULT_TEMPLATE, rounds, tmp_path / "whole")
    done = []

    def stop_once(count, *_):
        done.append(count)
        if len(done) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train_checker(model, DEFAULT_TEMPLATE, rounds, tmp_path, stop_once)
    assert loop.train_checker(model, DEFAULT_TEMPLATE, rounds, tmp_path, stop_once).id == whole.id
    assert done == [1, 2, 3, 4, 5, 6, 7, 8]


def test_training_ends_with_the_mean_of_the_halfway_and_last_weights_and_learns_no_lesson_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SAVE_EVERY", 0)
    model = load_for_training(tiny_model(), tiny_tokenizer())
    rounds = [[(DOCUMENT,)] * 2] * 4
    stages = []
    loop.train_checker(
        model, DEFAULT_TEMPLATE, rounds, tmp_path, lambda _, network, __: stages.append(network.frozen())
    )
    monkeypatch.delattr(loop, "losses_of")
    mean = train_averaged_checker(model, DEFAULT_TEMPLATE, rounds, tmp_path)
    halfway, last = stages[3], stages[7]
    assert halfway.id != mean.id != last.id
    for name, tensor in mean.tensors.items():
        assert tensor == pytest.approx((halfway.tensors[name] + last.tensors[name]) / 2, abs=1e-4)


def test_what_is_right_in_one_version_of_a_mirrored_document_is_wrong_in_the_other():
    single_faults = 0
    for document in mirrored_documents():
        for first, second in zip(*document.versions, strict=True):
            assert first.right.context != second.right.context
            assert len(first.wrong) == len(second.wrong) > 0
            if len(first.wrong) == 1:
                single_faults += 1
                assert first.wrong[0].answer == second.right.answer
                assert second.wrong[0].answer == first.right.answer
    assert single_faults > 100


def test_a_recurrent_model_gets_no_checker():
    assert load_for_training(tiny_model(), tiny_tokenizer()).is_trainable
    assert not load_for_training(tiny_model("mamba", attention="eager"), tiny_tokenizer()).is_trainable
