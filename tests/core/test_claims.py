"""Splitting an answer into claims, which needs no model."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.excerpt import ADDED
from featuregap_rag.text.answers.statements import statements_of
from tests.dress import CONTEXT, MANNERS, QUESTION, RIGHT, SYNTAX, dressed


def claims_of(answer, question=QUESTION):
    """What a probe without a checker scores."""
    return [answer[start:end] for start, end in statements_of(split_claims(answer, question, CONTEXT), question).spans]


def read(answer):
    """What the checker reads."""
    return [claim.text for claim in split_claims(answer, QUESTION, CONTEXT).claims]


@pytest.mark.parametrize("syntax", SYNTAX)
def test_syntax_is_removed(syntax):
    assert read(dressed(syntax, RIGHT)) == [RIGHT]


@pytest.mark.parametrize("manners", MANNERS)
def test_manners_are_read_by_the_checker_and_dropped_without_one(manners):
    split = split_claims(dressed(manners, RIGHT), QUESTION, CONTEXT)
    assert split.plain.text != RIGHT
    assert statements_of(split, QUESTION).plain.text == RIGHT


SHOWN = [
    "WORD WORD.",
    "## WORD",
    "- WORD **WORD**\n- [ ] WORD",
    "1. WORD\n2. WORD",
    "> WORD",
    "WORD (max WORD, see section 4) [WORD guide, p. 2]",
    "[WORD](https://WORD.example/WORD)",
    '<a href="https://WORD.example">WORD</a>',
    "Source: WORD.pdf",
    "Reference: WORD\nStatus: WORD",
    "Sources:\n1. WORD\n\n[^1]: WORD",
    "| WORD file | Reference WORD |\n|---|---|\n| WORD | WORD | WORD |",
    "## Analysis\nWORD\n\n## Answer\nWORD",
    "Set `WORD.Client(WORD=[1])`.",
    "```sh\nWORD --WORD\n```",
    '```json\n{"WORD": {"sources": ["WORD"], "WORD": []}}\n```',
    '{"answer": "WORD", "documents": [{"WORD": "WORD"}], "WORD": null}',
    "Thanks, WORD! Hope this helps WORD.",
]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SHOWN), min_size=1, max_size=4), st.sampled_from(["ferry", "Oslo", "1999"]), st.data())
def test_any_shown_word_changes_what_the_checker_reads(blocks, word, data):
    pieces = "\n\n".join(blocks).split("WORD")
    place = data.draw(st.integers(1, len(pieces) - 1))
    changed = word.join(pieces[:place]) + "Quux" + word.join(pieces[place:])
    assert "Quux" in " ".join(read(changed))


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("Use `ferret.Client(a=1). Then` it. Done.", ["Use `ferret.Client(a=1). Then` it.", "Done."]),
        ("Use ferret.Client for it.", ["Use ferret.Client for it."]),
        ("```python\na = B. C\n\nd[1] = 2\n```", ["a = B. C\n\nd[1] = 2"]),
    ],
)
def test_code_is_never_cut(answer, claims):
    assert read(answer) == claims


@pytest.mark.parametrize(
    ("addition", "fact"),
    [
        (" Enjoy the free champagne on board!", "champagne"),
        (" Thanks for choosing our 300-seat ferry!", "300"),
        (" Thanks for asking, it is the oldest in Norway.", "Norway"),
        (" [It sank in 1999]", "1999"),
        (" (see the plaque, which says 1962)", "1962"),
        (" (Source: it was rebuilt in 1999)", "1999"),
        (" [1962]", "1962"),
        ("\n- ❌ Wi-Fi", "❌"),
        ("\n\n| Deck | Lift |\n|---|---|\n| upper | ✗ |", "✗"),
        (" Its first deck is `decks[1]`.", "[1]"),
        (" Its rating lies in [0, 1].", "[0, 1]"),
        (' {"seats": 300, "seats": 240', "300"),
        ("\n\nSources:\n- The ferry sank in 1999.", "1999"),
        ("\n\nSources:\n- fleet.pdf\n\nIt sank later.", "sank"),
        ("\n\n[built]: 1962", "1962"),
        ("\n```python\nseats = [300]\n```", "[300]"),
        ("\n\n## Rebuilt in 1999\n\nIt is blue.", "1999"),
        ("\n\nIt has 3 decks, namely:\n- upper\n- lower", "3 decks"),
        ("\n\n| Deck |\n|---|\n| upper | 300 seats |", "300"),
        ("\n\n| Seats | 300 |\n|---|---|", "300"),
        ("\n\n" + "> " * 40 + "It sank in 1999.", "1999"),
        ("\n\n1999. That is when it sank.", "1999"),
        (" Use the `<think>` tag to book.", "book"),
        ("\n\n> 50 crew work on it", "> 50"),
    ],
)
def test_when_in_doubt_it_is_a_claim(addition, fact):
    first, *others = claims_of(RIGHT + addition)
    assert first.startswith(RIGHT)
    assert any(fact in claim for claim in [first, *others])


@pytest.mark.parametrize(
    ("answer", "texts", "shown"),
    [
        ("1987.", ["1987."], ["1987."]),
        ('{"answer": 1987, "seats": [300, 9]}', ["answer: 1987", "seats: 300", "9"], ["1987", "300", "9"]),
        ('{"yard": "\\u00d6ster"}', ["yard: Öster"], ["\\u00d6ster"]),
        ("It has:\n- beds\n- parking", ["It has:", "beds", "parking"], ["It has:", "beds", "parking"]),
        ("| Deck | Seats |\n|--|--|\n| top | 9 |", ["Deck, Seats", "Deck: top, Seats: 9"], ["Deck | Seats", "top | 9"]),
        ("It is 2*3*4 metres.", ["It is 2*3*4 metres."], ["It is 2*3*4 metres."]),
        ("1. 12 seats\r\n2. 21 berths", ["1. 12 seats", "2. 21 berths"], ["12 seats", "21 berths"]),
        ("See [it](https://a.example).", ["See it (https://a.example)."], ["See [it](https://a.example)."]),
        ("建于1987年。谢谢！", ["建于1987年。", "谢谢！"], ["建于1987年。", "谢谢！"]),
    ],
)
def test_what_is_read_and_where_it_stands(answer, texts, shown):
    assert read(answer) == texts
    assert [answer[start:end] for start, end in split_claims(answer, QUESTION, CONTEXT).spans] == shown


def test_an_indirect_question_belongs_to_the_refusal_before_it():
    question, refusal = "Wann wurde die Fähre gebaut?", "Aus dem Kontext geht nicht hervor"
    assert claims_of(f"{refusal}, wann die Fähre gebaut wurde.", question) == []
    assert claims_of(f"{refusal}, wohl im Frühling 1875.", question) == ["wohl im Frühling 1875."]


def test_a_denial_that_may_be_a_refusal_is_scored():
    answer = "Leider gilt die Garantie nicht im Ausland."
    assert claims_of(answer, "Gilt die Garantie im Ausland?") == [answer]


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know. Thanks for asking!",
        "Sorry, but the context does not mention that.",
        "Unfortunately, the provided documents do not say when the Marlow ferry was built.",
        '{"answer": null}',
        '{"answer": "I do not know.", "sources": []}',
        "<think>It might be 1962.</think>I can't answer that from the documents [1].",
        "The context does not provide the launch year.",
        "{'answer': \"I don't know.\"}",
        "Das weiß ich leider nicht.",
        "Lo siento, no tengo esa información.",
        "Je ne sais pas.",
        "К сожалению, я не знаю.",
        "抱歉，我不知道。",
    ],
)
def test_a_refusal_claims_nothing(answer):
    assert claims_of(answer) == []


@pytest.mark.parametrize(
    "answer",
    [
        "I'm not sure, maybe 1875.",
        "I'm not sure, maybe in spring.",
        "The context does not say. You should take 500 mg.",
        "I don't know but it is old.",
        "No, the insurance documents do not cover flood damage.",
        "No.",
        "Of course!",
        "Leider nicht.",
        "About the ferry.",
        "Please contact our support team.",
        "The",
        QUESTION,
        "Ich bin nicht sicher, vielleicht 1875.",
    ],
)
def test_an_attempt_is_no_refusal(answer):
    assert claims_of(answer)


@pytest.mark.parametrize("answer", ["<think>It says 1987, so", f"Context: {CONTEXT}\nQuestion: {QUESTION}\nAnswer:"])
def test_reasoning_or_an_echo_alone_is_no_answer(answer):
    assert not split_claims(answer, QUESTION, CONTEXT).claims


MARKUP = [
    "\n",
    "\n\n",
    "\r\n",
    " ",
    "- ",
    "1. ",
    "# ",
    "> ",
    "|",
    "|--|",
    "```",
    "`",
    "**",
    "_",
    "[",
    "]",
    "(",
    ")",
    "\\",
]
MARKUP += [
    "{",
    "}",
    '"',
    ":",
    ", ",
    ". ",
    "!",
    "<b>",
    "</b>",
    "Thanks",
    "Sources:",
    "word",
    "İ",
    "😀",
    "\t",
    "\0",
    "==",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(MARKUP), max_size=12), st.lists(st.sampled_from(MARKUP), max_size=12), st.booleans())
def test_no_markup_hides_a_fact_or_moves_an_offset(before, after, as_json):
    answer = f"{''.join(before)} It has 4711 seats {''.join(after)}"
    answer = json.dumps({"answer": answer}) if as_json else answer
    plain = split_claims(answer, QUESTION, CONTEXT).plain
    at = plain.text.index("4711")
    assert plain.origins[at] == answer.index("4711")
    assert all(origin == ADDED or 0 <= origin < len(answer) for origin in plain.origins)
