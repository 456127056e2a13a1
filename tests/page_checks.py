"""What each page's code must give, from the names that it left, every score that it made, and what it printed.

A verdict is checked only where it is beyond doubt, as for an invented number.
"""

from pathlib import Path

import pytest

from featuregap_rag import Policy
from featuregap_rag.signals.reading import SIGNALS
from tests.support import read_lines

INVENTED = "The Curlew was built in 1762."
WITHHELD, NOTICE = Policy().abstain_message, Policy().flag_notice


def check_calibration(page, _scores, printed):
    assert page.fitted.metrics["n"] == len(page.rows)
    assert page.fitted.summary in printed
    assert page.scorer.info.probes["other"].probe_id == page.fitted.probe.id
    assert page.scorer.info.probes["other"].calibrated


def check_claims(page, _scores, printed):
    (claim,) = page.score.sentences
    assert not page.score.accepted
    assert claim.cited == [1]
    assert claim.miscited
    assert printed.endswith(f"{page.passages[0]}\n")


def check_contributing(page, _scores, printed):
    heads = list(page.fitted.probe.heads)
    assert set(SIGNALS) <= set(heads)
    assert str(heads) in printed


def check_deployment(_page, _scores, printed):
    assert printed == "scored\n"


def check_judge(page, _scores, _printed):
    first = page.scorer.score(page.question, page.passages, INVENTED)  # it has not yet earned a call
    assert not first.judged
    assert "over its cap" in first.detail


def check_langchain(page, _scores, _printed):
    (row,) = read_lines(Path("traffic.jsonl"))
    assert row["metadata"] == {"ticket": 4711}
    assert (page.score.answer, page.score.status, page.score.accepted) == (INVENTED, "scored", False)
    assert page.message.text == WITHHELD
    assert len(page.message.response_metadata["featuregap"]["outcome"]["attempts"]) == 2
    assert page.state["messages"][-1].text == WITHHELD


def check_llama_index(page, scores, _printed):
    rows = read_lines(Path("traffic.jsonl"))
    assert [row["score"]["status"] for row in rows] == ["scored"] * 2
    assert rows[-1]["metadata"] == {"ticket": 4711}
    assert {score.mode for score in scores if score.draft} == {"same_pass"}
    assert not page.result.invalid_result
    assert page.result.score == pytest.approx(1 - page.get_score(page.result).uncertainty)


def check_recipes(page, scores, printed):
    assert {score.status for score in scores} == {"scored"}
    assert page.history[-1] == ("assistant", WITHHELD)
    assert f"{INVENTED}\n\n{NOTICE}" in printed
    assert "<- The Curlew was built in 1998" in printed
    assert page.body == {"error": WITHHELD}


def check_scoring(page, scores, _printed):
    assert (scores[0].mode, scores[0].status) == ("same_pass", "scored")
    assert "1998" in scores[0].answer
    assert [(score.status, score.accepted) for score in scores if "2011" in score.answer] == [("scored", False)]
    assert page.score.status == "scored"


def check_speed(page, _scores, _printed):
    assert (page.score.answer, page.score.status) == ("".join(page.pieces), "scored")


def check_thresholds(page, _scores, printed):
    outcome = page.outcome
    assert [score.threshold for score in outcome.attempts] in ([0.3], [0.3, 0.15])
    assert outcome.action == ("accept" if outcome.score.accepted else "abstain")
    assert outcome.answer == (outcome.score.answer if outcome.score.accepted else "I could not find that.")
    assert printed.startswith(outcome.action)
