import json

import pytest

from featuregap_rag import Policy, Score
from featuregap_rag.retrieval import fallback, more_passages, rewritten_query


def answer(question, context):
    """Its uncertainty, or its status, is the first passage."""
    said = context[0] if context else "no_context"
    fields = {"answer": f"draft {said} to {question}", "threshold": 0.5, "mode": "same_pass"}
    fields |= {"probe_id": "probe", "calibrated": False}
    if said[0].isdigit():
        return Score(status="scored", uncertainty=float(said), accepted=float(said) < 0.5, **fields)
    return Score(status=said, detail="why", **fields)


@pytest.fixture(params=["sync", "async"])
def run(request):
    async def aanswer(*arguments):
        return answer(*arguments)

    async def run(policy, first, retrieve=None):
        if request.param == "sync":
            return policy.run(answer, "q", [first], retrieve)
        return await policy.arun(aanswer, "q", [first], retrieve)

    return run


@pytest.mark.parametrize(
    ("policy", "passages", "action", "attempts", "reason"),
    [
        (Policy(), ["0.2", "0.1"], "accept", 1, "below"),
        (Policy(), ["0.8", "0.1"], "accept", 2, "below"),
        (Policy(threshold=0.9), ["0.8", "0.1"], "accept", 1, "0.90"),
        (Policy(threshold=0.1, max_retries=0), ["0.2"], "abstain", 1, "no retries"),
        (Policy(max_retries=2), ["0.8", "0.7", "0.6", "0.1"], "abstain", 3, "no retries"),
        (Policy(max_retries=5), ["0.8", "0.7", "0.8"], "abstain", 2, "did not change"),
        (Policy(max_retries=5), ["0.8", "too_long", "0.1"], "abstain", 2, "too_long"),
        (Policy(max_retries=5), ["0.8"], "abstain", 1, "retrieval failed: IndexError"),
        (Policy(), ["0.8", "0.3"], "abstain", 2, "not below the threshold 0.25"),
        (Policy(max_retries=2), ["0.8", "0.3", "0.2"], "abstain", 3, "not below the threshold 0.17"),
        (Policy(retry_threshold=0.5), ["0.8", "0.3"], "accept", 2, "below the threshold 0.50"),
        (Policy(on_rejected="flag"), ["0.2"], "accept", 1, "below"),
        (Policy(on_rejected="flag"), ["0.8", "error"], "flag", 2, "0.80 is not below"),
        (Policy(on_rejected="flag"), ["error"], "abstain", 1, "error: why"),
        (Policy(on_rejected="flag", max_retries=0), ["refused"], "pass", 1, "refused"),
        (Policy(on_rejected="flag"), ["0.8", "refused"], "flag", 2, "0.80 is not below"),
        (Policy(max_retries=0), ["refused"], "pass", 1, "refused"),
        (Policy(), ["0.8", "refused"], "pass", 2, "refused"),
        (Policy(), ["refused", "0.8"], "pass", 2, "refused"),
        (Policy(), ["refused", "error"], "pass", 2, "refused"),
        (Policy(max_retries=0), ["no_context"], "abstain", 1, "no_context"),
        (Policy(on_refused="abstain", max_retries=0), ["refused"], "abstain", 1, "refused"),
        (Policy(on_refused="abstain", on_unscored="pass", max_retries=0), ["refused"], "abstain", 1, "refused"),
        (Policy(), ["refused", "0.1"], "accept", 2, "below"),
        (Policy(), ["error", "0.1"], "abstain", 1, "error: why"),
        (Policy(on_unscored="pass"), ["error"], "pass", 1, "error: why"),
        (Policy(on_unscored="pass"), ["0.8", "error"], "abstain", 2, "error: why"),
    ],
)
async def test_decisions(run, policy, passages, action, attempts, reason):
    outcome = await run(policy, passages[0], lambda _question, attempt: [passages[attempt]])
    assert (outcome.action, len(outcome.attempts)) == (action, attempts)
    assert reason in outcome.reason
    assert outcome.answer == (policy.abstain_message if action == "abstain" else outcome.score.answer)
    assert outcome.score.accepted == (action == "accept")


async def test_what_is_attached_omits_rejected_drafts(run):
    outcome = await run(Policy(), "0.8", lambda *_: ["0.1"])
    attached = json.dumps(outcome.as_metadata())
    assert "draft 0.8" not in attached
    assert "draft 0.1" in attached
    assert "draft 0.8" in outcome.attempts[0].answer


async def test_a_flag_shows_the_least_uncertain_draft_alone_with_a_notice(run):
    outcome = await run(Policy(on_rejected="flag", flag_notice="Check it."), "0.6", lambda *_: ["0.9"])
    assert outcome.shown == "draft 0.6 to q\n\nCheck it."
    attached = outcome.as_metadata()
    assert (attached["uncertainty"], attached["accepted"]) == (0.6, False)
    assert attached["outcome"]["notice"] == "Check it."
    assert "draft 0.9" not in json.dumps(attached)


async def test_a_rewritten_query_is_scored_against_the_original(run):
    outcome = await run(Policy(), "0.8", rewritten_query({"Q": ["0.1"]}.get, str.upper))
    assert outcome.answer == "draft 0.1 to q"


def test_more_passages_and_fallbacks():
    assert [more_passages(lambda _question, k: k, k=4)("q", attempt) for attempt in (1, 2)] == [8, 12]
    assert [fallback(str.upper, str.title)("ab", attempt) for attempt in (1, 2, 3)] == ["AB", "Ab", "Ab"]
