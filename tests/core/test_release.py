import pytest

from featuregap_rag import Policy
from featuregap_rag.release import ReasoningMemory, Release
from tests.core.test_trimming import by_claims
from tests.integrations.literal import LABEL, judged
from tests.support import PASSAGE, QUESTION, RIGHT, WRONG

POLICY = Policy(stream="sentences")
MORE = "It carries 140 passengers."


def score(text):
    return judged(QUESTION, [PASSAGE], text)


def shown(text, size=3, policy=POLICY, score=score):
    release = Release(policy, score)
    pieces = [release.add(text[at : at + size]) for at in range(0, len(text), size)]
    outcome = policy.decide([release.failure or score(release.text)])
    outcome = policy.trim(outcome, lambda left, _attempt: score(left))
    return outcome.action, [*filter(None, pieces), release.rest(outcome)]


@pytest.mark.parametrize("size", [1, 3, 7])
@pytest.mark.parametrize(
    "pieces",
    [
        [RIGHT, f" {MORE}", " That is all."],
        [f"{RIGHT} [1][2]", f" {MORE}"],
        ["Dr. Varga built it in 1998.", f" {MORE}"],
        ["## Facts\n\nIt has:\n\n1. Room for 140\n2. A bell", "\n\nThat is all."],
        ["**It is old. It is red.** It floats.", f" {MORE}"],
        ["| Boat | Year |\n|---|---|\n| Curlew | 1998 |", "\n\nIt is the oldest.", f" {MORE}"],
        ["这艘渡轮建于1998年。", "它可以载客140人。"],
        [f'{{"answer": "{RIGHT} {MORE}", "more": "{MORE}"}}'],
    ],
    ids=["sentences", "citations", "abbreviation", "list", "emphasis", "table", "Chinese", "JSON"],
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


@pytest.mark.parametrize("size", [1, 4, 50])
@pytest.mark.parametrize(
    "block",
    [
        "```python\nbuilt = 1998\nprint(built)\nsank = 1432\n```",
        "~~~\nIt is old.\n\nIt is red.\n\nIt sank in 1432.\n~~~",
        "Do this:\n\n1. Board it.\n\n2. Sit down.\n\n3. Pay 1432 crowns.",
        "1. Run this.\n```\nboard\n```\n2. Pay 1432 crowns.",
        "- It is old.\n- It is red.\n- It sank in 1432.",
        "Boat | Year\n---|---\nCurlew | 1998\nAvocet | 1432",
        "> It is old. It is red.\n> It sank in 1432.",
    ],
)
def test_a_block_that_fails_is_not_left_open(block, size):
    assert shown(f"{RIGHT}\n\n{block}\n\n{MORE} {MORE}", size)[1] == [RIGHT, f"\n\n{POLICY.abstain_message}"]


def test_a_notice_stands_outside_a_fence_that_the_writer_left_open():
    policy = Policy(stream="sentences", on_rejected="flag")
    _, pieces = shown(f"{RIGHT}\n\n````\nsank = 1432", policy=policy)
    assert "".join(pieces).endswith(f"1432\n````\n\n{policy.flag_notice}")


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize(
    "written",
    [
        "<think>It is old. It sank in 1432. No.</think>\n\n{0} {1}",
        "Okay, so it is old. It sank in 1432. No.\n</think>\n\n{0} {1}",
        "The user asks for a year. It is 1998. Good.</think>{0} {1}",
        "It sank in 1432. No, it did not. It is old.</think>{0} {1}",
        "{0} <think>It is old. It sank in 1432. No.</think>{1}",
        "Thought: it is old. It is red.\nFinal Answer: {0} {1}",
    ],
)
def test_reasoning_is_never_shown_and_fails_nothing(written, size):
    def score_without_reasoning(text):
        return by_claims(QUESTION, [PASSAGE], text)

    action, pieces = shown(written.format(RIGHT, MORE), size, score=score_without_reasoning)
    assert (action, "".join(pieces)) == ("accept", f"{RIGHT} {MORE}")


@pytest.mark.parametrize("greeting", ["Hello!", "Sure! Let me help you with that."])
@pytest.mark.parametrize("alone", [LABEL.unscored("refused", "manners", "reread"), score(WRONG)])
def test_a_greeting_goes_out_with_the_first_claim(greeting, alone):
    result = shown(f"{greeting} {RIGHT} {MORE}", score=lambda text: score(text) if RIGHT in text else alone)
    assert result == ("accept", [f"{greeting} {RIGHT}", f" {MORE}"])


def test_a_stream_that_trims_goes_on_without_the_rejected_sentence():
    policy = Policy(stream="sentences", on_rejected="trim")
    assert shown(f"{RIGHT} {WRONG} {MORE} Bye.", policy=policy) == ("trim", [RIGHT, f" {MORE} Bye."])


@pytest.mark.parametrize(
    ("answer", "expects"),
    [
        (f"It is old.</think>{RIGHT}", True),
        (f"It is old.[/THINK]{RIGHT}", True),
        (f"<think>It is old.</think>{RIGHT}", False),
        ("The tag is `</think>`.", False),
        (RIGHT, False),
    ],
)
def test_only_a_lone_closing_tag_is_remembered_and_not_for_ever(answer, expects):
    memory = ReasoningMemory()
    memory.note(answer)
    memory.note(RIGHT)
    assert memory.expects_reasoning == expects
    for _ in range(19):
        memory.note(RIGHT)
    assert not memory.expects_reasoning
