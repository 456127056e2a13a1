"""The spans that users see hold both marks of a link, a code span or an emphasis, or neither."""

import random
from itertools import pairwise

import pytest

from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.paired_marks import with_paired_marks
from tests.support import PASSAGE, QUESTION


def spans_of(answer):
    return with_paired_marks(answer, split_claims(answer, QUESTION).spans)


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("**Curlew** is old. It is from **1998**", ["**Curlew** is old.", "It is from **1998**"]),
        ("It is from **1998.** It floats.", ["It is from **1998.**", "It floats."]),
        ("`foo` or `bar`", ["`foo` or `bar`"]),
        ("Run `` a`b ``", ["Run `` a`b ``"]),
        ("[The guide](https://example.com/a_(b)) says so.", ["[The guide](https://example.com/a_(b)) says so."]),
        ("[**The** guide](guide.md)", ["[**The** guide](guide.md)"]),
        ("See <https://example.com>", ["See <https://example.com>"]),
        ("It is ***very old***", ["It is ***very old***"]),
        ("It is **from 1998 [1]**", ["It is **from 1998 [1]**"]),
        ("* *Built*: 1998\r\n* __Seats__: 140", ["*Built*: 1998", "__Seats__: 140"]),
        ("| a | b |\n|---|---|\n| **Curlew** | `x` |", ["a | b", "**Curlew** | `x`"]),
        ("<think>\n```\n</think>**Curlew** is old.", ["**Curlew** is old."]),
        ("**It is old. It is red.**", ["It is old.", "It is red."]),
        ("**It is old.** It is 2 * 3 wide.", ["It is old.", "It is 2 * 3 wide."]),
        ("**It is old. It** is red.", ["It is old.", "It** is red."]),  # its other mark stands before another claim
    ],
)
def test_a_claim_holds_both_marks_or_neither(answer, claims):
    assert [answer[start:end] for start, end in spans_of(answer)] == claims


def test_spans_only_grow_and_never_come_to_overlap():
    chance = random.Random(0)
    pieces = ["**", "*", "_", "`", "[", "](a.md)", "<", ">", "|", "\\", "\n", "\r\n", "\n- ", " ", ". ", "Old", "red"]
    for _ in range(300):
        answer = "".join(chance.choices(pieces, k=20))
        claims = split_claims(answer, QUESTION).spans
        widened = with_paired_marks(answer, claims)
        assert all(wide[0] <= own[0] and own[1] <= wide[1] for own, wide in zip(claims, widened, strict=True))
        if all(first[1] <= second[0] for first, second in pairwise(claims)):
            assert all(first[1] <= second[0] for first, second in pairwise(widened))


def test_a_score_has_the_widened_span(tiny_scorer):
    answer = "**The Curlew** was built in `1998`"
    (claim,) = tiny_scorer.score(QUESTION, PASSAGE, answer).sentences
    assert answer[claim.start : claim.end] == answer
