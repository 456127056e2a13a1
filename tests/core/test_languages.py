"""Words, sentences, stems, numbers and refusals in other languages. The documents are invented."""

import pytest

from featuregap_rag import FeatureGapWarning
from featuregap_rag.calibrate.graders import Verdict, make_grader
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.statements import statements_of
from featuregap_rag.text.language import ENGLISH, Language
from featuregap_rag.text.terms import terms_of
from featuregap_rag.text.words import sentence_spans, words_of
from tests.support import assert_clearly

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


@pytest.mark.parametrize(
    ("question", "context", "said"),
    [
        (*CASES["zh"][:2], "reads Chinese too poorly"),
        ("フェリーはいつ建造されましたか？", "フェリーは1987年に建造されました。", "never tried in Japanese"),
    ],
)
def test_a_language_that_the_model_cannot_be_trusted_in_is_named(question, context, said, scorer):
    with pytest.warns(FeatureGapWarning, match=said):
        score = scorer.score(question, context, "1987")
    assert said in score.detail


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
