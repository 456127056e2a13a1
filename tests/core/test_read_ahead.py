"""Reading ahead and the cache save passes, and change no score."""

import gc
import re

import pytest

from featuregap_rag import FeatureGapError, Policy, Scorer
from featuregap_rag.release import Release
from tests.support import (
    DISTRACTOR,
    PASSAGE,
    QUESTION,
    RIGHT,
    WRONG,
    counting_passes,
    held_at_first_pass,
    tiny_model,
    tiny_tokenizer,
    tokens_in,
    wait_until_idle,
)

CONTEXT = [f"Locker {number}: {DISTRACTOR}" for number in range(20)] + [PASSAGE]
ANSWER = f"Good question! **{RIGHT}** [21]\n\n- It carries 140 passengers.\n- {DISTRACTOR}\n\nThanks for asking!"


def load(**options):
    return Scorer.load(tiny_model(max_position_embeddings=4096), tokenizer=tiny_tokenizer(), **options)


@pytest.fixture
def own():
    return load()


@pytest.fixture(scope="module")
def cold():
    return load(cache_bytes=0)


@pytest.fixture(scope="module")
def whole(cold):
    """The tokens of a cold reread."""
    with counting_passes(cold) as passes:
        cold.score(QUESTION, CONTEXT, ANSWER)
    return tokens_in(passes)


def assert_alike(score, expected):
    assert score.status == "scored"
    assert score.answer == expected.answer
    assert score.contributions == pytest.approx(expected.contributions, abs=1e-3)
    assert [each.uncertainty for each in score.sentences] == pytest.approx(
        [each.uncertainty for each in expected.sentences], abs=1e-4
    )


def follow(scorer, answer):
    with scorer.read_ahead(QUESTION, CONTEXT) as ahead:
        for piece in re.findall("(?s).{1,3}", answer):
            wait_until_idle(scorer)
            ahead.add(piece)
        wait_until_idle(scorer)


def test_little_is_left_when_a_streamed_answer_ends(own, cold, whole):
    with counting_passes(own) as ahead:
        follow(own, ANSWER)
    with counting_passes(own) as after:
        score = own.score(QUESTION, CONTEXT, ANSWER)
    assert_alike(score, cold.score(QUESTION, CONTEXT, ANSWER))
    assert tokens_in(after) <= 32
    assert tokens_in(ahead) < 1.1 * whole


def test_the_score_is_that_of_the_given_answer_whatever_was_streamed(own, cold):
    follow(own, f"{RIGHT} {DISTRACTOR}")
    for answer in (WRONG, RIGHT, RIGHT[:16]):
        assert_alike(own.score(QUESTION, CONTEXT, answer), cold.score(QUESTION, CONTEXT, answer))


async def test_a_score_waits_for_what_a_forgotten_handle_has_in_flight(own, cold, whole):
    with counting_passes(own) as passes, held_at_first_pass(own) as hold:
        own.read_ahead(QUESTION, CONTEXT)
        gc.collect()
        score = await hold.release_after(own.ascore(QUESTION, CONTEXT, ANSWER))
    assert_alike(score, cold.score(QUESTION, CONTEXT, ANSWER))
    assert tokens_in(passes) == whole


def test_other_answers_questions_and_writing_reuse_a_context(own, cold, whole):
    own.score(QUESTION, CONTEXT, RIGHT)
    calls = (
        lambda scorer: scorer.score(QUESTION, CONTEXT, WRONG),
        lambda scorer: scorer.score("How many does it carry?", CONTEXT, "140"),
        lambda scorer: scorer.answer(QUESTION, CONTEXT, max_new_tokens=6),
        lambda scorer: scorer.answer(QUESTION, CONTEXT, max_new_tokens=6, temperature=2.0, seed=1),
    )
    for call in calls:
        with counting_passes(own) as passes:
            score = call(own)
        assert_alike(score, call(cold))
        assert tokens_in(passes) < whole / 8


def test_a_stream_released_by_sentences_costs_one_reread(own, whole):
    release = Release(Policy(stream="sentences"), lambda text: own.score(QUESTION, CONTEXT, text).with_threshold(1.0))
    with counting_passes(own) as passes:
        shown = [piece for word in re.findall(r"\s*\S+", ANSWER) if (piece := release.add(word))]
    assert len(shown) >= 2
    assert tokens_in(passes) < 1.02 * whole


def test_cancelling_stops_after_the_chunk_in_flight_and_keeps_it(own, whole):
    with counting_passes(own) as passes, held_at_first_pass(own) as hold:
        with own.read_ahead(QUESTION, CONTEXT) as ahead:
            hold.wait()
        ahead.add(ANSWER)
        hold.release()
        wait_until_idle(own)
        assert len(passes) == 1
        own.score(QUESTION, CONTEXT, ANSWER)
    assert tokens_in(passes) == whole


def test_the_cache_keeps_within_its_bound_what_was_used_last(own):
    own.score(QUESTION, CONTEXT, RIGHT)
    bound = own._backend._worker._scheduler.cache.size * 5 // 2
    own = load(cache_bytes=bound)

    def tokens_read(first_line):
        with counting_passes(own) as passes:
            own.score(QUESTION, [first_line, *CONTEXT], RIGHT)
        wait_until_idle(own)
        assert 0 < own._backend._worker._scheduler.cache.size <= bound
        return tokens_in(passes)

    assert [tokens_read(line) > 0 for line in "ABACAB"] == [True, True, False, True, False, True]


def test_a_context_that_the_cache_cannot_hold_is_not_read_again_for_each_piece(whole):
    own = load(cache_bytes=100_000)
    with counting_passes(own) as passes:
        follow(own, ANSWER)
    assert tokens_in(passes) < whole


@pytest.mark.parametrize(
    ("question", "context", "options"),
    [
        (None, CONTEXT, {}),
        ("", CONTEXT, {}),
        (QUESTION, [], {}),
        (QUESTION, 3, {}),
        (QUESTION, CONTEXT * 9, {}),
        (QUESTION, CONTEXT, {"history": 3}),
        (QUESTION, CONTEXT, {"writer": "nobody"}),
    ],
)
def test_bad_input_is_not_read_and_raises_nothing(own, question, context, options):
    with counting_passes(own) as passes, own.read_ahead(question, context, **options) as ahead:
        ahead.add(None)
        ahead.add(ANSWER)
        wait_until_idle(own)
    assert not passes


def test_a_negative_bound_is_refused():
    with pytest.raises(FeatureGapError, match="cache_bytes"):
        load(cache_bytes=-1)
