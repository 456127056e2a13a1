from collections import Counter

import pytest

from featuregap_rag.calibrate.data.practice import practice_twins

TRAIN, TEST = practice_twins("train"), practice_twins("test")


def test_its_size_and_languages():
    questions = {(each.right.group, each.right.question): each.language for each in TRAIN + TEST}
    languages = Counter(questions.values())
    assert len({document for document, _ in questions}) >= 150
    assert len(questions) >= 900
    assert set(languages) == {"en", "de", "es", "fr", "ru", "zh"}
    assert languages["en"] <= 0.75 * len(questions)


def test_the_parts_share_no_document_or_passage():
    train, test = (
        {text for each in part for text in (each.right.group, *each.right.context)} for part in (TRAIN, TEST)
    )
    assert train.isdisjoint(test)


@pytest.mark.parametrize("part", [TRAIN, TEST], ids=["train", "test"])
def test_every_part_has_every_kind_and_twins_of_like_length(part):
    assert len({each.wrong_kind for each in part}) == 12
    assert len({each.right_kind for each in part}) == 5
    assert len({each.domain for each in part}) == 6
    right, wrong = (sum(len(getattr(each, side).answer) for each in part) for side in ("right", "wrong"))
    assert wrong == pytest.approx(right, rel=0.03)


def test_twins_differ_only_where_the_wrong_one_is_marked():
    for each in TRAIN + TEST:
        right, wrong = each.right, each.wrong
        assert (right.answer, right.context) != (wrong.answer, wrong.context), right.id
        if wrong.faults:
            assert right.answer.startswith(wrong.answer[: wrong.faults[0][0]]), right.id
            assert right.answer.endswith(wrong.answer[wrong.faults[-1][1] :]), right.id
