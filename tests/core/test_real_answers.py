"""What the default model and its shipped probe make of the answers that apps give."""

import pytest

from tests.dress import CONTEXT, MANNERS, QUESTION, RIGHT, SYNTAX, WRONG, dressed
from tests.support import assert_clearly

PRICES = "| Ticket | Price |\n|---|---|\n| Adult | 9 euros |\n| Child | 4 euros |\n| Bicycle | 2 euros |"
FACTS = [
    "The Marlow ferry was built in 1987.",
    "It carries 240 passengers.",
    "The crossing takes 35 minutes.",
    "Tickets are sold on the quay.",
    "Children travel free.",
    "Dogs must stay on the open deck.",
    "The cafe sells coffee and soup.",
    "Bicycles are stored on the lower deck.",
    "The first boat leaves at 6:40.",
    "Lost property is kept for 30 days.",
]


@pytest.mark.parametrize(("answer", "is_right"), [(RIGHT, True), (WRONG, False)])
def test_syntax_does_not_move_the_score_nor_manners_the_verdict(default_scorer, answer, is_right):
    def scores(styles):
        return default_scorer.score_batch((QUESTION, CONTEXT, dressed(style, answer)) for style in styles)

    bare, *marked_up = scores(["ANSWER", *SYNTAX])
    assert_clearly(bare, accepted=is_right)
    for score in marked_up:
        assert score.uncertainty == pytest.approx(bare.uncertainty, abs=1e-3)
        assert [score.answer[claim.start : claim.end] for claim in score.sentences] == [answer]
    assert [score.answer for score in scores(MANNERS) if score.accepted != is_right] == []


@pytest.mark.parametrize(
    ("question", "context", "answer", "is_right"),
    [
        (QUESTION, CONTEXT, '{"answer": "1987"}', True),
        (QUESTION, CONTEXT, '{"answer": "1987", "yard": "Hollin Brothers"}', False),
        (QUESTION, CONTEXT, "I'm not sure, I think it was 1962.", False),
        (QUESTION, CONTEXT, "The Marlow ferry was not built in 1987.", False),
        (QUESTION, CONTEXT, f"{RIGHT} Enjoy the free champagne on board!", False),
        ("Does the Marlow ferry carry 240 passengers?", CONTEXT, "Yes.", True),
        ("Does the Marlow ferry carry 240 passengers?", CONTEXT, "No.", False),
        ("How much is a child ticket?", PRICES, "A child ticket costs 4 euros.", True),
        ("How much is a child ticket?", PRICES, "A child ticket costs 9 euros.", False),
    ],
)
def test_the_fact_decides(default_scorer, question, context, answer, is_right):
    assert_clearly(default_scorer.score(question, context, answer), accepted=is_right)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        pytest.param(
            "Who is the captain?",
            CONTEXT,
            marks=pytest.mark.xfail(strict=True, reason="a true answer beside the point passes, as the README says"),
        ),
        (QUESTION, "The"),
        (QUESTION, "The Marlow ferry was built in"),
        (QUESTION, QUESTION),
    ],
)
def test_an_answer_that_gives_nothing_is_rejected_for_that(default_scorer, question, answer):
    score = default_scorer.score(question, CONTEXT, answer)
    assert_clearly(score, accepted=False)
    assert max(score.contributions, key=score.contributions.get) == "unanswered"


def test_length_neither_condemns_an_answer_nor_hides_a_fault(default_scorer):
    question, context, right = "What should I know about the Marlow ferry?", " ".join(FACTS), "\n- ".join(["", *FACTS])
    assert_clearly(default_scorer.score(question, context, right), accepted=True)
    score = default_scorer.score(question, context, right.replace("35 minutes", "50 minutes"))
    assert_clearly(score, accepted=False)
    worst = max(score.sentences, key=lambda claim: claim.uncertainty)
    assert score.answer[worst.start : worst.end] == "The crossing takes 50 minutes."
    assert worst.uncertainty <= score.uncertainty


def test_every_claim_of_a_very_long_answer_is_read(scorer):
    score = scorer.score(
        QUESTION, CONTEXT, " ".join(["It carries 240 passengers."] * 70 + ["Its captain is from Peru."])
    )
    assert len(score.sentences) == 71
    assert max(score.sentences, key=lambda claim: claim.uncertainty) == score.sentences[-1]


def test_a_generation_that_is_cut_off_before_its_point_is_not_accepted(default_scorer):
    score = default_scorer.answer(QUESTION, CONTEXT, max_new_tokens=5)
    assert score.truncated
    assert_clearly(score, accepted=False)
