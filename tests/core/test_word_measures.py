"""What the word measures make of numbers, dates and records."""

import json

import pytest

from featuregap_rag.signals.support import word_support

IS_NEW, BEHIND_A_RIVAL, DROPS_A_NEGATION = 8, 24, 26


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
    assert measures("?", context, claim)[word][IS_NEW] != is_found


@pytest.mark.parametrize("write", [json.dumps, repr, lambda rows: json.dumps(rows, indent=4)])
def test_a_value_from_another_record_or_key_stands_behind_the_right_one(write):
    rows = [{"region": "North", "orders": 318, "returns": 12}, {"region": "West", "orders": 542, "returns": 77}]
    behind = {}
    for value in ("542", "318", "77"):
        found = measures("How many orders did West have?", write(rows), f"West had {value} orders.")
        behind[value] = found[value][BEHIND_A_RIVAL]
    assert behind["542"] == 0
    assert min(behind["318"], behind["77"]) > 0.3


def test_false_denies_its_key_and_not_the_next():
    found = measures("?", '{"in_stock": false, "price": 480}', "It is in stock, at a price of 480.")
    assert found["stock"][DROPS_A_NEGATION]
    assert not found["price"][DROPS_A_NEGATION]
