import json

import pytest
from pydantic import ValidationError

from featuregap_rag import FeatureGapError, Score, Scorer
from tests.support import (
    DISTRACTOR,
    PASSAGE,
    QUESTION,
    RIGHT,
    SMALL_MODEL,
    WRONG,
    counting_passes,
    prompt_passes,
    tiny_model,
    tiny_tokenizer,
    tokens_in,
)

PAPER = {"context_reliance", "context_comprehension", "honesty"}


def test_a_real_model_answers_and_scores_in_one_pass(scorer):
    with counting_passes(scorer) as passes:
        score = scorer.answer(QUESTION, [DISTRACTOR, PASSAGE])
    assert "1998" in score.answer
    assert score.accepted
    assert prompt_passes(passes) == 1
    assert (score.status, score.mode, score.calibrated, score.threshold) == ("scored", "same_pass", False, 0.5)
    assert set(score.contributions) > PAPER
    assert Score.model_validate(json.loads(score.model_dump_json())) == score


def test_rereading_its_own_answer_gives_the_same_score(scorer):
    written = scorer.answer(QUESTION, PASSAGE)
    read = scorer.score(QUESTION, [PASSAGE], written.answer, writer="self")
    assert read.mode == "reread"
    assert read.uncertainty == pytest.approx(written.uncertainty, abs=1e-3)


def test_dress_that_the_model_writes_itself_is_left_out_of_the_same_pass(tiny_folder, monkeypatch):
    scorer, tokenizer = Scorer.load(tiny_folder, dtype="float32"), tiny_tokenizer()

    def written(text):
        tokens = iter([*tokenizer(text, add_special_tokens=False).input_ids, tokenizer.eos_token_id])
        monkeypatch.setattr("featuregap_rag.engine.writing.generation.Generation.choose", lambda *_: next(tokens))
        return scorer.answer(QUESTION, PASSAGE, temperature=1.0)

    score = written(f"Thanks for asking! **{RIGHT}** [1]")
    assert score.mode == "same_pass"
    assert [score.answer[claim.start : claim.end] for claim in score.sentences] == [RIGHT]
    # What follows a claim cannot reach back into it, so leaving it out gives the bare claim's score.
    assert written(f"{RIGHT} [1] Thanks for asking!").uncertainty == pytest.approx(written(RIGHT).uncertainty, abs=1e-4)
    assert written("I don't know. Thanks for asking!").status == "refused"


def test_another_writers_wrong_answer_and_a_failed_retrieval_score_worse(scorer):
    right, wrong = scorer.score_batch([(QUESTION, PASSAGE, RIGHT), (QUESTION, PASSAGE, WRONG)])
    assert right.accepted
    assert not wrong.accepted
    assert not scorer.answer(QUESTION, DISTRACTOR).accepted


def test_each_sentence_of_a_long_answer_has_its_own_score(scorer):
    answer = f"  {RIGHT} Its captain is Zoltán Okafor of Peru."
    first, second = scorer.score(QUESTION, PASSAGE, answer).sentences
    assert answer[first.start : first.end] == RIGHT
    assert answer[second.start : second.end] == "Its captain is Zoltán Okafor of Peru."
    assert first.uncertainty < second.uncertainty


def test_the_shipped_paper_probe_has_the_three_features_and_stops_after_its_last_layer(scorer):
    paper = Scorer.load(SMALL_MODEL, method="paper")
    reached = []
    with paper._backend._model.module.lm_head.register_forward_hook(lambda *_: reached.append(True)):
        assert set(paper.score(QUESTION, PASSAGE, RIGHT, writer="self").contributions) == PAPER
    assert not reached
    assert paper.info.probes["other"] == scorer.info.probes["other"]  # `paper` was fitted on the model's own answers


@pytest.mark.parametrize(
    ("question", "context", "answer", "status"),
    [
        (QUESTION, "", RIGHT, "no_context"),
        (QUESTION, [" ", "\n"], RIGHT, "no_context"),
        (QUESTION, None, RIGHT, "no_context"),
        (QUESTION, PASSAGE, " \n", "empty_answer"),
        (QUESTION, PASSAGE, None, "empty_answer"),
        (QUESTION, PASSAGE, "I don't know.", "refused"),
        (QUESTION, PASSAGE, "Sorry, but the context does not mention that.", "refused"),
        (QUESTION, PASSAGE, "I'm not sure, but probably in 1998.", "scored"),
        (QUESTION, PASSAGE, "<think>The passage gives a year, which", "empty_answer"),
        (QUESTION, "", "I don't know.", "refused"),
        (QUESTION, PASSAGE, "✅", "scored"),
        ("?", "…", "—", "scored"),
        (QUESTION, PASSAGE, "9" * 400 + ".5 ² ٣", "scored"),
        pytest.param(QUESTION, PASSAGE, "word " * 50_000, "too_long", id="a long answer"),
        pytest.param(QUESTION, PASSAGE * 100, RIGHT, "too_long", id="past the window"),
        pytest.param(QUESTION, "word " * 4_000_000, RIGHT, "too_long", id="20 MB"),
        ("", PASSAGE, RIGHT, "error"),
        (QUESTION, [3], RIGHT, "error"),
        (QUESTION, PASSAGE, f"{RIGHT} \ud83d", "scored"),
    ],
)
def test_each_status_leaves_its_neighbours_alone(tiny_scorer, question, context, answer, status):
    good = (QUESTION, PASSAGE, RIGHT)
    before, score, after = tiny_scorer.score_batch([good, (question, context, answer), good])
    assert (before.status, score.status, after.status) == ("scored", status, "scored")
    if status != "scored":
        assert score.uncertainty is None
        assert not score.accepted
        assert score.detail
        assert not score.with_threshold(1.0).accepted


def test_an_unscored_score_cannot_be_made_accepted(tiny_scorer):
    dumped = tiny_scorer.answer(QUESTION, "").model_dump()
    with pytest.raises(ValidationError, match="cannot be accepted"):
        Score(**dumped | {"accepted": True})


def test_streaming_gives_real_pieces_and_the_same_score(scorer):
    *pieces, score = scorer.stream(QUESTION, PASSAGE)
    assert len(pieces) > 3
    assert "".join(pieces) == score.answer
    assert score == scorer.answer(QUESTION, PASSAGE)


async def test_the_async_forms_agree(tiny_scorer):
    written = tiny_scorer.answer(QUESTION, PASSAGE, max_new_tokens=5)
    assert await tiny_scorer.aanswer(QUESTION, PASSAGE, max_new_tokens=5) == written
    assert await tiny_scorer.aanswer_batch([(QUESTION, PASSAGE)], max_new_tokens=5) == [written]
    assert [each async for each in tiny_scorer.astream(QUESTION, PASSAGE, max_new_tokens=5)][-1] == written
    read = tiny_scorer.score(QUESTION, PASSAGE, RIGHT)
    assert await tiny_scorer.ascore(QUESTION, PASSAGE, RIGHT) == read
    assert await tiny_scorer.ascore_batch([(QUESTION, PASSAGE, RIGHT)]) == [read]


def test_limits_stops_and_seeds(scorer):
    assert scorer.answer(QUESTION, PASSAGE, max_new_tokens=3).truncated
    stopped = scorer.answer(QUESTION, PASSAGE, stop=[" built"])
    assert stopped.answer == "The Curlew was"
    assert not stopped.truncated
    hot = [scorer.answer(QUESTION, PASSAGE, temperature=2.0, seed=seed, max_new_tokens=6).answer for seed in (1, 1, 2)]
    assert hot[0] == hot[1] != hot[2]


def test_answers_to_one_context_read_it_once_even_without_a_cache(tiny_folder):
    tiny_scorer = Scorer.load(tiny_folder, cache_bytes=0)
    context = " ".join([PASSAGE, DISTRACTOR] * 8)
    with counting_passes(tiny_scorer) as alone:
        tiny_scorer.score(QUESTION, context, RIGHT)
    with counting_passes(tiny_scorer) as together:
        tiny_scorer.score_batch([(QUESTION, context, f"In {year}.") for year in range(1990, 1995)])
    assert tokens_in(together) < 1.2 * tokens_in(alone)


def test_any_model_scores_with_the_prior_and_says_what_it_cannot_give():
    score = Scorer.load(tiny_model("gpt2"), tokenizer=tiny_tokenizer(chat=False)).score(QUESTION, PASSAGE, RIGHT)
    assert score.status == "scored"
    assert not score.calibrated
    assert set(score.contributions) == {"unbacked", "unanswered"}
    with pytest.raises(FeatureGapError, match="no 'paper' probe ships"):
        Scorer.load(tiny_model(), tokenizer=tiny_tokenizer(), method="paper")


def test_the_other_kind_of_answers_is_left_to_the_shipped_probe(tiny_probe, tiny_scorer):
    score = Scorer.load(probe=tiny_probe).answer(QUESTION, PASSAGE, max_new_tokens=2)
    assert (score.probe_id, score.calibrated) == (tiny_scorer.info.probes["self"].probe_id, False)


def test_windows_of_whole_passages_find_the_support():
    windowed = Scorer.load(SMALL_MODEL, window_tokens=160)
    passages = [f"Locker {number} is kept at the harbour office for 30 days." for number in range(12)]
    supported = windowed.score(QUESTION, [*passages, PASSAGE], RIGHT)
    assert "windows" in supported.detail
    assert supported.sentences[0].source.passage == 12
    assert supported.uncertainty < windowed.score(QUESTION, passages, RIGHT).uncertainty
    assert windowed.score(QUESTION, [PASSAGE * 20, DISTRACTOR], RIGHT).status == "too_long"


def test_the_best_of_several_windows_is_not_calibrated(tiny_probe):
    windowed = Scorer.load(probe=tiny_probe, window_tokens=200)
    assert windowed.score(QUESTION, [PASSAGE], RIGHT).calibrated
    several = windowed.score(QUESTION, [DISTRACTOR] * 8 + [PASSAGE], f"{RIGHT} [9]")
    assert not several.calibrated
    assert several.sentences[0].cited == [8]
