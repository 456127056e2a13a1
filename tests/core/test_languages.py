"""Words, sentences, stems, numbers and refusals in other languages. The documents are invented."""

from dataclasses import replace

import pytest

from featuregap_rag import FeatureGapWarning, Policy, Scorer
from featuregap_rag.calibrate import evaluate
from featuregap_rag.calibrate.graders import Verdict, make_grader
from featuregap_rag.probe.store import load_probe
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.statements import statements_of
from featuregap_rag.text.language import ENGLISH, Language
from featuregap_rag.text.terms import terms_of
from featuregap_rag.text.words import sentence_spans, words_of
from tests.support import PASSAGE, QUESTION, RIGHT, assert_clearly, labelled_rows

# The question, the context, an answer with a gap for the year, and a refusal.
CASES = {
    "de": (
        "Wann wurde die Fähre Marlow gebaut?",
        "Die Fähre Marlow wurde am 3. Mai 1987 in Oster gebaut. Sie fasst z. B. 240 Fahrgäste.",
        "Die Fähre Marlow wurde {} gebaut.",
        "Dazu habe ich leider keine Informationen.",
    ),
    "es": (
        "¿Cuándo se construyó el ferri Marlow?",
        "El ferri Marlow se construyó en 1987 en el astillero del Sr. Oster. Lleva 240 pasajeros.",
        "El ferri Marlow se construyó en {}.",
        "Lo siento, no tengo esa información.",
    ),
    "ru": (
        "Когда был построен паром «Марлоу»?",
        "Паром «Марлоу» был построен в 1987 г. на верфи Остер. Он перевозит 240 пассажиров.",
        "Паром «Марлоу» был построен в {} году.",
        "К сожалению, в документах нет этой информации.",
    ),
    "zh": (
        "马洛号渡轮是哪一年建造的？",
        "马洛号渡轮于1987年在奥斯特船厂建造。它可载240名乘客。",
        "马洛号渡轮于{}年建造。",
        "抱歉，我不知道。",
    ),
}


@pytest.mark.parametrize("code", CASES)
def test_a_language_is_told_and_cut_into_sentences(code):
    question, context, _, _ = CASES[code]
    assert Language.of(question, context) == Language(code, code)
    assert len(sentence_spans(context)) == 2


@pytest.mark.parametrize("code", CASES)
def test_a_refusal_claims_nothing(code):
    question, _, answer, refusal = CASES[code]
    assert not statements_of(split_claims(refusal, question), question).claims
    assert statements_of(split_claims(answer.format(1987), question), question).claims


@pytest.mark.parametrize("code", CASES)
def test_the_grader_reads_it(code):
    question, _, answer, _ = CASES[code]
    verdicts = [make_grader("match").grade(question, answer.format(year), ["1987"]) for year in (1987, 1962)]
    assert verdicts == [Verdict.RIGHT, Verdict.WRONG]


@pytest.mark.filterwarnings("error::featuregap_rag.FeatureGapWarning")
@pytest.mark.parametrize("code", CASES)
def test_the_default_model_tells_right_from_wrong_in_it(code, default_scorer):
    question, context, answer, _ = CASES[code]
    right, wrong = default_scorer.score_batch([(question, context, answer.format(year)) for year in (1987, 1962)])
    assert_clearly(right, accepted=True)
    assert_clearly(wrong, accepted=False)
    assert right.detail is None


@pytest.fixture(scope="module")
def no_german(tiny_probe):
    """A probe that accepts anything, and records that its model cannot read German."""
    probe = load_probe(tiny_probe)
    info = probe.info.model_copy(update={"languages": {"en": True, "de": False}, "threshold": 1.0})
    return replace(probe, info=info)


@pytest.mark.parametrize("context", [CASES["de"][1], PASSAGE], ids=["all", "question"])
def test_an_answer_in_a_language_that_the_model_cannot_read_is_not_scored(context, no_german):
    scorer = Scorer.load(probe=no_german, dtype="float32")
    assert scorer.score(QUESTION, PASSAGE, RIGHT).accepted
    score = scorer.score(CASES["de"][0], context, "1987")
    assert (score.status, score.uncertainty, score.answer) == ("error", None, "1987")
    assert "reads German too poorly" in score.detail
    assert Policy().decide([score]).action == "abstain"


def test_evaluate_counts_such_answers_and_measures_the_rest(no_german):
    german = {"question": CASES["de"][0], "context": CASES["de"][1], "answer": "1987", "correct": True}
    metrics = evaluate([german, *labelled_rows(4, seed=1)], no_german, dtype="float32")
    assert (metrics["n"], metrics["left_out"]) == (4, {"language": 1})


def test_a_language_that_was_never_tried_is_scored_with_a_warning(no_german):
    scorer = Scorer.load(probe=no_german, dtype="float32")
    with pytest.warns(FeatureGapWarning, match="never tried in Japanese"):
        score = scorer.score("フェリーはいつ建造されましたか？", "フェリーは1987年に建造されました。", "1987")
    assert (score.status, score.calibrated) == ("scored", False)
    assert "never tried in Japanese" in score.detail


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("pl", "Kiedy zbudowano prom?"),
        ("fi", "Lautta on rakennettu vuonna 1987."),
        ("id", "Feri itu dibangun pada tahun 1987."),
        ("pt", "Não encontrei essa informação."),
        ("zh", "Kubernetes 集群如何升级？"),
        ("en", "Ask Van der Meer or De Boer in Den Haag."),
        ("en", '{"sku": "K-2291", "qty": 4}'),
        ("und", "Kivuko kilijengwa mwaka gani katika mji huu?"),
    ],
)
def test_a_short_texts_language_is_told(code, text):
    assert Language.of(text).code == code


def test_a_very_long_line_is_cut_like_a_short_one():
    sentences = [f"Dr. Oster counted {number} boats." for number in range(1000)]
    line = " ".join(sentences)
    assert [line[start:end] for start, end in sentence_spans(line)] == sentences


def test_chinese_and_thai_are_cut_into_words():
    assert {"渡轮", "乘客", "240"} <= set(words_of(CASES["zh"][1]))
    assert len(words_of("เรือข้ามฟากสร้างขึ้นเมื่อปี")) > 3


@pytest.mark.parametrize(
    ("code", "first", "second"),
    [("en", "carries", "carrying"), ("de", "Fähren", "Fähre"), ("es", "barcos", "barco"), ("ru", "паромы", "паромов")],
)
def test_the_forms_of_a_word_share_a_stem(code, first, second):
    assert Language(code).stem(first) == Language(code).stem(second)


@pytest.mark.parametrize(("first", "second"), [("Austria", "Australia"), ("interest", "internet")])
def test_words_that_begin_alike_do_not(first, second):
    assert ENGLISH.stem(first) != ENGLISH.stem(second)


@pytest.mark.parametrize(
    ("code", "text", "numbers"),
    [
        ("en", "forty-two seats for 1,200.50 or 2 million", [42, 1200.5, 2e6]),
        ("en", "in 1990 five left", [1990, 5]),
        ("de", "zweiundvierzig Plätze für 1.200,50 oder 2 Millionen", [42, 1200.5, 2e6]),
        ("es", "doce plazas por 1.200 o dos millones", [12, 1200, 2e6]),
        ("ru", "сорок два места за 1 200 или 5 тысяч", [42, 1200, 5000]),
        ("zh", "二百四十名乘客，3万人，一九八七年，两天", [240, 30000, 1987, 2]),
    ],
)
def test_numbers_are_read_by_their_value(code, text, numbers):
    assert [term.number for term in terms_of(text, Language(code, code)) if term.number is not None] == numbers
