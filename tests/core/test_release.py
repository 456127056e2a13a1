import pytest

from featuregap_rag import Policy
from featuregap_rag.release import Release
from tests.integrations.literal import LABEL, judged
from tests.support import PASSAGE, QUESTION, RIGHT, WRONG

POLICY = Policy(stream="sentences")
MORE = "It carries 140 passengers."


def score(text):
    return judged(QUESTION, [PASSAGE], text)


def shown(text, size=3, policy=POLICY, score=score):
    release = Release(policy, score)
    pieces = [release.add(text[at : at + size]) for at in range(0, len(text), size)]
    outcome, last = release.finish(score(release.text))
    return outcome.action, [*filter(None, pieces), last]


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize(
    "pieces",
    [
        [RIGHT, f" {MORE}", " That is all."],
        [f"{RIGHT} [1][2]", f" {MORE}"],
        ["Dr. Varga built it in 1998.", f" {MORE}"],
        ["## Facts\n\nIt has:\n\n1. Room for 140", "\n2. A bell", "\n\nThat is all."],
        ["| Boat | Year |\n|---|---|\n| Curlew | 1998 |\n\nIt is the oldest.", f" {MORE}"],
        ["这艘渡轮建于1998年。", "它可以载客140人。"],
        [f'{{"answer": "{RIGHT} {MORE}", "more": "{MORE}"}}'],
    ],
    ids=["sentences", "citations", "abbreviation", "list", "table", "Chinese", "JSON"],
)
def test_each_sentence_is_released_once_it_is_whole(pieces, size):
    assert shown("".join(pieces), size) == ("accept", pieces)


def test_the_first_sentence_that_fails_ends_the_stream():
    assert shown(f"{RIGHT} {WRONG} {MORE} {MORE}") == ("abstain", [RIGHT, f"\n\n{POLICY.abstain_message}"])
    assert shown(f"{WRONG} {MORE}") == ("abstain", [POLICY.abstain_message])


def test_a_flagged_stream_goes_on_and_ends_with_the_notice():
    policy = Policy(stream="sentences", on_rejected="flag")
    assert shown(f"{WRONG} {MORE}", policy=policy) == ("flag", [WRONG, f" {MORE}\n\n{policy.flag_notice}"])


@pytest.mark.parametrize("on_rejected", ["abstain", "flag"])
def test_what_cannot_be_scored_is_held(on_rejected):
    policy = Policy(stream="sentences", on_rejected=on_rejected)
    result = shown(f"{RIGHT} {MORE}", policy=policy, score=lambda text: LABEL.unscored("error", "down", "reread", text))
    assert result == ("abstain", [policy.abstain_message])


def test_the_text_that_is_scored_grows_no_faster_than_the_answer():
    def scored_per_character(sentences):
        lengths, passed = [], score(RIGHT)
        text = f"{RIGHT} " * sentences
        action, pieces = shown(text, 20, score=lambda text: lengths.append(len(text)) or passed)
        assert (action, "".join(pieces)) == ("accept", text)
        return sum(lengths) / len(text)

    assert scored_per_character(2000) < scored_per_character(200) < 20


async def test_an_async_score():
    async def ascore(text):
        return score(text)

    release = Release(POLICY, ascore)
    assert [await release.aadd(piece) for piece in (RIGHT, " It", " sank in 1432. It", " was")] == ["", RIGHT, "", ""]
    assert not release.failure.accepted
