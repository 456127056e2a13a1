import json

import pytest

from featuregap_rag import FeatureGapError, Policy, Score, Scorer
from featuregap_rag.score import Sentence
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.paired_marks import with_paired_marks
from tests.integrations.literal import LABEL, Literal
from tests.support import PASSAGE, QUESTION, RIGHT, WRONG

POLICY = Policy(on_rejected="trim")


def by_claims(question, _passages, answer):
    """Rejects the claims that hold 1432."""
    claims = split_claims(answer, question).claims
    spans = with_paired_marks(answer, [claim.span for claim in claims])
    sentences = [
        Sentence(start=start, end=end, uncertainty=0.9 if "1432" in claim.text else 0.1)
        for claim, (start, end) in zip(claims, spans, strict=True)
    ]
    worst = max(sentence.uncertainty for sentence in sentences)
    verdict = {"uncertainty": worst, "accepted": worst < 0.5, "sentences": sentences}
    return Score(answer=answer, status="scored", mode="reread", **verdict, **LABEL.model_dump())


def outcome_of(answer, question=QUESTION, score=by_claims):
    return POLICY.run(lambda *asked: by_claims(*asked, answer), question, [PASSAGE], score=score)


@pytest.mark.parametrize(
    ("answer", "left"),
    [
        ("It is old. It sank in 1432. It is red.", "It is old. It is red."),
        ("It sank in 1432 [2]. It is red [1].", "It is red [1]."),
        ("It is old. [1] It sank in 1432. [2]", "It is old. [1]"),
        ("It is old. It sank in 1432.\nIt is red.", "It is old.\nIt is red."),
        ("It is old.\r\n\r\nIt sank in 1432.\r\n\r\nIt is red.", "It is old.\r\n\r\nIt is red."),
        ("**It sank** in 1432. It is `red`.", "It is `red`."),
        ("**It is old. It sank in 1432.**", "**It is old.**"),
        ("**It sank in 1432. It is old.**", "**It is old.**"),
        ("It is old. [It sank](https://example.org/a) in 1432.", "It is old."),
        ("Facts:\n\n- Old\n- Sank in 1432\n  - In a storm\n- Red\n\nBye.", "Facts:\n\n- Old\n- Red\n\nBye."),
        ("- It sank in 1432. It is old.\n- Red", "- It is old.\n- Red"),
        ("It is old. Its wrecks:\n\n- 1432\n\nIt is red.", "It is old.\n\nIt is red."),
        (
            "# Boat\n\nIt is old.\n\n## Fate\n\nIt sank in 1432.\n\n## Hull\n\nRed.",
            "# Boat\n\nIt is old.\n\n## Hull\n\nRed.",
        ),
        ("| Boat | Year |\n|---|---|\n| A | 1432 |\n| B | 1998 |", "| Boat | Year |\n|---|---|\n| B | 1998 |"),
        ("It is old.\n\n| Boat | Year |\n|---|---|\n| A | 1432 |", "It is old."),
        ("It is old. In code:\n\n```python\nyear = 1432\n```\n\nIt is red.", "It is old.\n\nIt is red."),
        ("> It is old.\n> It sank in 1432.", "> It is old."),
        ("1. Board it.\n2. Sit down.\n\nIt sank in 1432.", "1. Board it.\n2. Sit down."),
        ("<think>Say 1432.</think>It is old. It sank in 1432.", "It is old."),
        ("这艘渡轮很旧。它在1432年沉没。它是红色的。", "这艘渡轮很旧。它是红色的。"),
    ],
)
def test_the_rejected_claims_go_and_the_markdown_stays_valid(answer, left):
    outcome = outcome_of(answer)
    assert (outcome.action, outcome.shown) == ("trim", left)
    assert (outcome.score.answer, outcome.score.accepted) == (left, True)
    assert "1432" not in json.dumps(outcome.as_metadata())


@pytest.mark.parametrize(
    ("question", "answer", "why"),
    [
        (QUESTION, "It is old.\n\n1. Board it.\n2. Pay 1432 crowns.\n3. Sit down.", "a step"),
        (QUESTION, "1. Run this.\n```\npay 1432\n```\n2. Sit down.", "a step"),
        (QUESTION, "Follow these steps:\n\n- Board it.\n- Pay 1432 crowns.", "a step"),
        ("How do I travel?", "- Board it.\n- Pay 1432 crowns.\n- Sit down.", "a step"),
        (QUESTION, "Yes.\n\n- Enter the code 1432.\n- Add a reason.", "a step"),
        (QUESTION, "Pay 1432 crowns. Then sit down.", "a step"),
        (QUESTION, "## Step 1\n\nBoard it.\n\n## Step 2\n\nPay 1432 crowns.", "a step"),
        (QUESTION, '{"built": 1998, "sank": 1432}', "JSON"),
        (QUESTION, "## Fate\n\nIt sank in 1432.", "nothing would be left"),
    ],
)
def test_what_cannot_lose_a_claim_is_withheld(question, answer, why):
    outcome = outcome_of(answer, question)
    assert (outcome.action, outcome.shown) == ("abstain", POLICY.abstain_message)
    assert f"not trimmed: {why}" in outcome.reason


MISSES = by_claims(QUESTION, [], "It is red.").model_copy(
    update={"uncertainty": 0.8, "accepted": False, "contributions": {"unanswered": 3.0}}
)


@pytest.mark.parametrize(
    ("left", "why"),
    [
        (MISSES, "misses the question"),
        (LABEL.unscored("refused", "manners", "reread", "It is red."), "refused"),
        (LABEL.unscored("error", "down", "reread", "It is red."), "error: down"),
    ],
)
def test_what_is_left_must_be_accepted(left, why):
    outcome = outcome_of(f"{WRONG} It is red.", score=lambda *_: left)
    assert outcome.action == "abstain"
    assert why in outcome.reason


def test_a_rejection_names_its_culprit():
    assert "claim 2 of 2" in Policy().decide([by_claims(QUESTION, [], f"{RIGHT} {WRONG}")]).reason
    assert "misses the question" in Policy().decide([MISSES]).reason


async def test_a_scorer_that_answers_also_scores_what_is_left_against_that_attempts_passages():
    backend = Literal()
    backend.writes = f"{RIGHT} {WRONG}"
    scorer = Scorer(backend)
    outcomes = [
        POLICY.run(scorer.answer, QUESTION, [], lambda *_: [PASSAGE]),
        await POLICY.arun(scorer.aanswer, QUESTION, [], lambda *_: [PASSAGE]),
    ]
    assert [(outcome.action, outcome.shown, outcome.chosen) for outcome in outcomes] == [("trim", RIGHT, 1)] * 2
    assert [request.context for request in backend.rereads] == [[PASSAGE]] * 2


def test_trimming_with_no_way_to_score_is_an_error():
    with pytest.raises(FeatureGapError, match="score=scorer"):
        outcome_of(RIGHT, score=None)
