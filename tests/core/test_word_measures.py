"""The measures of words, claims and tokens, each by its name. The documents are invented."""

import json
import re

import pytest

from featuregap_rag.backends.logprob_reading import read_logprobs
from featuregap_rag.engine.task import Task
from featuregap_rag.signals.claims import MEASURE_NAMES, MEASURES
from featuregap_rag.signals.support import word_support
from featuregap_rag.text.logprobs import TokenLogprob
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE


def measures(question, context, claim):
    (support,) = word_support(question, context, [claim])
    return {term.word: row for term, row in zip(support.terms, support.of_words, strict=True)}


@pytest.mark.parametrize(
    ("context", "claim", "word", "is_found"),
    [
        ("The gauge took 687.62 mm.", "It was 688 mm.", "688", True),
        ("The gauge took 687.62 mm.", "It was 689 mm.", "689", False),
        ("It was built in 1998.", "It was built in 2000.", "2000", False),
        ("It had 2.6M users.", "It had 2,600,000 users.", "2,600,000", True),
        ("It had 2.6M users.", "It had 260,000 users.", "260,000", False),
        ("It had 2,613,400 users.", "It had 2.6 million users.", "2.6 million", True),
        ("Sales in millions | 41.5", "They were 41.5 million.", "41.5 million", True),
        ('{"kg": 1284.5}', "Die Lieferung wiegt 1.284,5 kg.", "1.284,5", True),
        ('{"kg": 1.125}', "Das ist die Lieferung mit 1,125 kg.", "1,125", True),
        ("Die Dosis ist 1.250 mg und nicht mehr.", "The dose is 1250 mg.", "1250", True),
        ("The dose is 1.250 mg.", "The dose is 1250 mg.", "1250", False),
        ("The dose is 1.250 mg.", "The dose is 1.25 mg.", "1.25", True),
        ("It is version 1.2.3.", "It is version 12.3.", "12.3", False),
        ("It is version 1.2.3.", "It is version 1.2.3.", "1.2.3", True),
        ("It leaves at 14:30.", "It leaves at 2:30 PM.", "2", True),
        ("It leaves at 14:30.", "It leaves at 2:30 PM.", "pm", True),
        ("It leaves at 14:30.", "It leaves at 2:30 AM.", "2", False),
        ("It leaves at 5 p.m.", "It leaves at 17:00.", "17", True),
        ("It is due 2027-03-09T14:30:00.", "It is due on March 9.", "march", True),
        ("It is due 2027-03-09T14:30:00.", "It is due on September 3.", "september", False),
        ('{"unitPrice": 4, "note": "a\\nb\\u00fcro"}', "The price in the büro is 4.", "price", True),
        ('{"unitPrice": 4, "note": "a\\nb\\u00fcro"}', "The price in the büro is 4.", "büro", True),
    ],
)
def test_a_word_is_found_when_it_means_the_same(context, claim, word, is_found):
    assert measures("?", context, claim)[word].is_new != is_found


@pytest.mark.parametrize("write", [json.dumps, repr, lambda rows: json.dumps(rows, indent=4)])
def test_a_value_from_another_record_or_key_stands_behind_the_right_one(write):
    rows = [{"region": "North", "orders": 318, "returns": 12}, {"region": "West", "orders": 542, "returns": 77}]
    behind = {}
    for value in ("542", "318", "77"):
        found = measures("How many orders did West have?", write(rows), f"West had {value} orders.")
        behind[value] = found[value].rival_lead_of_value
    assert behind["542"] == 0
    assert min(behind["318"], behind["77"]) > 0.3


def test_false_denies_its_key_and_not_the_next():
    found = measures("?", '{"in_stock": false, "price": 480}', "It is in stock, at a price of 480.")
    assert found["stock"].drops_a_negation
    assert not found["price"].drops_a_negation


QUESTION = "How many beds does the Lower hut have?"
HUTS = "The Lower hut has 26 beds. The Upper hut has 17 beds and a stove. Dogs are not allowed."


@pytest.mark.parametrize(
    ("name", "claim", "word", "other"),
    [
        ("is_content", "The hut is warm.", "hut", "the"),
        ("is_number", "It has four beds.", "four", "beds"),
        ("is_name", "Guests like Lower.", "lower", "guests"),
        ("is_negation", "It is not warm.", "not", "warm"),
        ("is_yes", "Yes, it has.", "yes", "has"),
        ("is_found", "Stoves and saunas.", "stoves", "saunas"),
        ("is_found_as_written", "A dog and a stove.", "stove", "dog"),
        ("is_asked", "Beds and a stove.", "beds", "stove"),
        ("is_new", "A sauna and a stove.", "sauna", "stove"),
        ("is_new_number", "It has 26 or 50.", "50", "26"),
        ("can_be_worked_out", "They have 43 or 50.", "43", "50"),
        ("rarity", "A stove in the hut.", "stove", "hut"),
        ("copied_before", "One hut has 26 stoves.", "26", "hut"),
        ("copied_after", "One hut has 26 stoves.", "hut", "26"),
        ("breaks_a_copied_run", "The Lower hut has 50 beds.", "50", "has"),
        ("replaces_a_word", "The Lower hut has 50 beds.", "50", "hut"),
        ("is_inserted", "It has 26 soft beds.", "soft", "26"),
        ("nearness_to_claim", "Lower: 26, 17.", "26", "17"),
        ("nearness_to_question", "26 or 17.", "26", "17"),
        ("nearness_to_both", "Lower: 26, 17.", "26", "17"),
        ("rival_lead_by_claim", "Lower hut: 26, or else as it may be, Lower hut: 17.", "17", "26"),
        ("rival_lead_by_question", "26 or 17.", "17", "26"),
        ("rival_lead_by_both", "Lower hut: 26, or else as it may be, Lower hut: 17.", "17", "26"),
        ("rival_lead_of_value", "Lower hut: 17, dogs.", "17", "dogs"),
        ("adds_a_negation", "It has beds and no stove.", "stove", "beds"),
        ("drops_a_negation", "Dogs are allowed.", "allowed", "dogs"),
    ],
)
def test_a_words_measure_is_greater_where_its_name_applies(name, claim, word, other):
    found = measures(QUESTION, HUTS, claim)
    assert getattr(found[word], name) > getattr(found[other], name)


@pytest.mark.parametrize(
    ("name", "claim", "other"),
    [
        ("source_nearness", "The Upper hut has a stove.", "The Lower hut has dogs."),
        ("source_relevance_gap", "It has 26.", "Dogs are not allowed."),
        ("question_repeated", "The Lower hut has beds.", "It has a stove."),
        ("log_added_words", "It has dogs and a stove.", "It has a stove."),
        ("new_share", "It has a sauna.", "It has a stove."),
        ("is_negative", "It has no stove.", "It has a stove."),
        ("negation_differs", "Dogs are allowed.", "Dogs are not allowed."),
    ],
)
def test_a_claims_measure_is_greater_where_its_name_applies(name, claim, other):
    first, second = word_support(QUESTION, HUTS, [claim, other])
    assert getattr(first.of_claim, name) > getattr(second.of_claim, name)


@pytest.mark.parametrize(
    ("name", "question", "other"),
    [
        ("best_relevance", "Are dogs allowed?", "Has the Lower hut dogs?"),
        ("question_found", "Is there a stove?", "Is there a sauna?"),
        ("question_is_denied", "Are dogs allowed?", "Is there a stove?"),
    ],
)
def test_a_questions_measure_is_greater_where_its_name_applies(name, question, other):
    (first,), (second,) = (word_support(asked, HUTS, ["Yes."]) for asked in (question, other))
    assert getattr(first.of_claim, name) > getattr(second.of_claim, name)


def test_a_claim_is_read_after_the_earlier_ones():
    first, second = word_support(QUESTION, HUTS, ["Beds and a stove.", "26 beds."])
    assert (first.of_claim.goes_back, second.of_claim.goes_back) == (False, True)
    assert [word.was_said for word in second.of_words] == [False, True]


def test_each_column_of_a_reading_holds_the_measure_of_its_name():
    answer = "It has 26 beds."
    tokens = [
        TokenLogprob(token=token, logprob=-index) for index, token in enumerate(re.findall(r"\s?(?:\d|\w+|\.)", answer))
    ]
    task = Task(DEFAULT_TEMPLATE.fill(QUESTION, HUTS), (MEASURES,), answer, reads="claims", logprobs=tokens)
    columns = dict(zip(MEASURE_NAMES, read_logprobs(task).reading[MEASURES].T.tolist(), strict=True))
    assert len(columns) == 52  # as in every stored claim head
    assert columns["is_number"] == [0, 0, 1, 1, 0, 0]
    assert columns["is_in_a_word"] == [1, 1, 1, 1, 1, 0]
    assert columns["opens_a_word"] == [1, 1, 1, 0, 1, 0]
    assert columns["is_first"] == columns["is_last"][::-1] == [1, 0, 0, 0, 0, 0]
    assert columns["surprise"] == [0, 1, 2, 3, 4, 5]
