import pytest

from featuregap_rag.calibrate.graders import make_grader
from tests.support import QUESTION, RIGHT

WHICH = "Which is older, the Curlew or the Avocet?"


@pytest.mark.parametrize(
    ("question", "answer", "references", "verdict"),
    [
        (QUESTION, RIGHT, ["1998"], "right"),
        (QUESTION, "In 1989.", ["1998"], "wrong"),
        (QUESTION, "In 19980.", ["1998"], "wrong"),
        (QUESTION, "On March 3rd, 1998.", ["1998-03-03"], "right"),
        (QUESTION, "On 4 March 1998.", ["3 March 1998"], "wrong"),
        ("How many?", "Twenty-two boats.", ["22"], "right"),
        ("How many?", "1,500,000", ["1.5 million"], "right"),
        ("Is the Curlew electric?", "The Curlew is not electric.", ["no"], "right"),
        ("Is the Curlew electric?", "Yes, it is.", ["no"], "wrong"),
        (WHICH, "The Curlew is older than the Avocet.", ["the Curlew"], "right"),
        (WHICH, "The Avocet is older than the Curlew.", ["the Curlew"], "wrong"),
        ("Where does it sail from?", "From KETTLE quay.", ["Heron Island", "Kettle Quay"], "right"),
        ("Where does it sail from?", "From Rope Quay.", ["Kettle Quay"], "wrong"),
        (QUESTION, "It was not built in 1998", ["1998"], "wrong"),
        (QUESTION, "It wasn't built in 1998, but in 1989.", ["1998"], "wrong"),
        (QUESTION, "Not in 1989 but in 1998.", ["1998"], "right"),
        (QUESTION, "It was not finished until 1998.", ["1998"], "right"),
        (QUESTION, "1998 is incorrect.", ["1998"], "wrong"),
        (QUESTION, "In 1998 or 2001.", ["1998"], "wrong"),
        ("Where does it sail from?", "It never sails from Kettle Quay.", ["Kettle Quay"], "wrong"),
        ("Where does it not stop?", "It does not stop at Kettle Quay.", ["Kettle Quay"], "right"),
        ("What about floods?", "They are covered.", ["not covered"], "wrong"),
        ("What about floods?", "They are not covered.", ["not covered"], "right"),
        ("Is the Curlew electric?", "Bananas are yellow", ["yes"], "wrong"),
        ("Is the Curlew electric?", "Bananas are not blue.", ["no"], "wrong"),
        ("Is the Curlew electric?", "The Curlew is an electric boat.", ["yes"], "right"),
        ("Is the Curlew electric?", "The Curlew carries 140 passengers.", ["yes"], "wrong"),
        ("Is the Curlew electric?", "It is not.", ["no"], "right"),
        ("Does the Curlew carry 240 people?", "The Curlew carries 140 people.", ["no"], "right"),
        ("How many decks has it?", "It has three decks [2].", ["2"], "wrong"),
        (QUESTION, "<think>Perhaps 1998?</think>In 1989.", ["1998"], "wrong"),
        (QUESTION, "I'm not sure, maybe 1875.", ["1998"], "wrong"),
        (QUESTION, RIGHT, [], "wrong"),
        (QUESTION, "The context does not say.", [], "not_attempted"),
        (QUESTION, "I don't know.", ["1998"], "not_attempted"),
    ],
)
def test_matching(question, answer, references, verdict):
    assert make_grader("match").grade(question, answer, references) == verdict


def test_an_entailment_model_sees_through_a_paraphrase():
    grader, question = make_grader("entailment"), "What happens to sailings in a storm?"
    verdicts = [
        grader.grade(question, answer, ["They are cancelled."])
        for answer in ("They are called off.", "They go ahead as usual.", "I don't know.")
    ]
    assert verdicts == ["right", "wrong", "not_attempted"]
