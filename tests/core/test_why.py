"""Sources, citations, doubtful words, structured answers and the drawing. The documents are invented."""

import io
import re

import pytest
from pydantic import BaseModel
from rich.console import Console

from featuregap_rag import Score
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.answers.statements import statements_of
from featuregap_rag.text.sources import explained
from tests.support import DISTRACTOR, PASSAGE, QUESTION, RIGHT

PASSAGES = [DISTRACTOR, f"file: fleet.pdf\nThe fleet has two boats. {PASSAGE}", "The Avocet was built in 2011."]


def sentences_of(answer, passages=PASSAGES, uncertainty=0.1):
    spans = statements_of(split_claims(answer, QUESTION), QUESTION).spans
    sentences = [{"start": start, "end": end, "uncertainty": uncertainty} for start, end in spans]
    label = {"threshold": 0.5, "probe_id": "test", "calibrated": False, "mode": "reread", "status": "scored"}
    return explained(Score(answer=answer, uncertainty=uncertainty, sentences=sentences, **label), QUESTION, passages)


@pytest.mark.parametrize(
    ("answer", "cited"),
    [
        ("It was built in 1998 [{}].", [1]),
        ("It was built in 1998.[^{}]", [1]),
        ("It was built in 1998 (Source {}).", [1]),
        ("It was built in 1998 [doc{}].", [1]),
        ("It was built in 1998【{}†source】.", [1]),
        ("According to passage {}, it was built in 1998.", [1]),
        ("**It was built in 1998.** [{}]\n\nSources:\n[3] other.pdf", [1]),
    ],
)
def test_a_wrong_citation_is_told_from_a_right_one(answer, cited):
    (right,), (wrong,) = (sentences_of(answer.format(number)).sentences for number in (2, 1))
    assert (right.cited, right.miscited) == (cited, False)
    assert (wrong.cited, wrong.miscited) == ([0], True)


@pytest.mark.parametrize(
    ("ending", "cited", "miscited"),
    [
        (".", [], False),
        (" [1, 2].", [0, 1], False),
        (" [1-3].", [0, 1, 2], False),
        (" [3].", [2], True),
        (" [9].", [], True),
        (" [fleet.pdf, p. 3].", [1], False),
        (" (see page 3).", [], False),
        (" (Source: faq.md).", [], True),
        (" [docs/Fleet.pdf].", [], False),
        (" [1].\n\nSources:\n[1] faq.md", [], True),
        (" [1].\n\nSources:\n[1] fleet.pdf", [1], False),
    ],
)
def test_citations_of_several_passages_of_files_and_of_nothing(ending, cited, miscited):
    (sentence,) = sentences_of(f"The Curlew was built in 1998{ending}").sentences
    assert (sentence.cited, sentence.miscited) == (cited, miscited)


def test_passages_that_carry_numbers_are_cited_by_them():
    (sentence,) = sentences_of(
        "It was built in 1998 [7].", [f"Source 7:\n{PASSAGE}", f"Source 1:\n{DISTRACTOR}"]
    ).sentences
    assert (sentence.cited, sentence.miscited) == ([0], False)


@pytest.mark.parametrize(
    ("answer", "passages", "cited"),
    [
        ("It was built in 1998 [2].", [f"{DISTRACTOR}\n[2] Smith, 2001", PASSAGE], [1]),
        ("It was built in 1998 [1].", [f"[1] {DISTRACTOR}", PASSAGE, "[2] Dogs may board."], [0, 1]),
        ("It was built in 1998 [5].", [f'<document index="5">{PASSAGE}</document>', f"[1] {DISTRACTOR}"], [0]),
        ("In 1998 it was built².", PASSAGES, [1]),
        ("It was built in 1998 [fleet.pdf].", [DISTRACTOR, PASSAGE], []),
        ("It was built in 1998, as `years[1]` on node 3 shows.", PASSAGES, []),
    ],
)
def test_only_a_passages_own_number_and_a_real_citation_count(answer, passages, cited):
    (sentence,) = sentences_of(answer, passages).sentences
    assert (sentence.cited, sentence.miscited) == (cited, False)


def test_the_source_is_found_among_many_that_are_alike():
    passages = [f"The Curlew was built in {year}." for year in range(1000, 2000)]
    assert sentences_of("The Curlew was built in 1998.", passages).sentences[0].source.passage == 998


def quote_from(passage):
    (sentence,) = sentences_of("The Curlew can carry bicycles.", [passage]).sentences
    return passage[sentence.source.start : sentence.source.end]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\n    "])
@pytest.mark.parametrize(
    "before", ["", "# All about the boats of our northern fleet\n", "title: " + "Fleet " * 6 + "\n"]
)
def test_a_source_is_a_whole_sentence_where_lines_are_broken_at_a_margin(before, line_break):
    lines = ["Since the refit, neither the Avocet nor the", "Curlew can carry bicycles, except on the", "8:15 run. [1]"]
    sentence = line_break.join(lines)
    passage = f"{before}{sentence} Dogs may board."
    assert quote_from(passage) == sentence
    console = Console(file=io.StringIO(), width=300)
    console.print(sentences_of("The Curlew can carry bicycles.", [passage]))
    assert " ".join(lines) in console.file.getvalue()


@pytest.mark.parametrize(
    "form", ["- {}", "1. {}", "| {} | Yes. |", "{}\tYes.", "2031-05-01 INFO {}", "note: {}", "{},12,true", "{}."]
)
def test_items_rows_and_records_stay_sources_of_their_own(form):
    facts = ["The Avocet takes dogs on weekdays", "The Curlew can carry bicycles too", "The Plover stays in harbour"]
    lines = [form.format(fact) for fact in facts]
    quote = quote_from("\n".join(lines))
    assert facts[1] in quote
    assert quote in lines[1]


def test_each_claim_has_its_own_source_and_citation():
    answer = "It was built in 1998. [2] Lost property is kept for 30 days [1]. Penguins steer by moonlight."
    built, lost, invented = sentences_of(answer).sentences
    assert PASSAGES[built.source.passage][built.source.start : built.source.end] == PASSAGE
    assert (built.cited, lost.cited, invented.cited) == ([1], [0], [])
    assert lost.source.passage == 0
    assert invented.source is None


def test_the_wrong_value_is_the_doubtful_word(scorer):
    right, wrong = scorer.score_batch([(QUESTION, PASSAGES, text) for text in (RIGHT, RIGHT.replace("1998", "1962"))])
    assert right.sentences[0].doubtful == []
    assert [wrong.answer[start:end] for start, end in wrong.sentences[0].doubtful] == ["1962"]
    assert wrong.sentences[0].source.passage == 1
    (hidden,) = wrong.as_metadata()["sentences"]
    assert (hidden["source"], hidden["doubtful"]) == (None, [])


def test_a_drawing_shows_the_evidence_and_keeps_text_as_text():
    attack = "<script>x</script> [red]y[/red] \x1b[2J"
    score = sentences_of(f"The Curlew was built in 1998 `{attack}` [1].", [DISTRACTOR, f"{PASSAGE[:-1]} {attack}."])
    console = Console(file=io.StringIO(), force_terminal=True, width=300)
    console.print(score)
    drawn, page = console.file.getvalue(), score._repr_html_()
    assert "\x1b[2J" not in drawn
    assert drawn.count("[red]y[/red]") == 2
    assert "\x1b[3" in drawn
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 2
    for text in (drawn, page):
        assert "carries 140 passengers" in text
        assert "not backed by the passage it cites: 1" in text


def test_a_claims_figure_stands_beside_it_and_not_beside_the_greeting():
    console = Console(file=io.StringIO(), width=200)
    console.print(sentences_of(f"Happy to help!\n{RIGHT}"))
    _, greeting, claim = (line.strip() for line in console.file.getvalue().splitlines())
    assert greeting == "Happy to help!"
    assert claim.startswith(f"0.10  {RIGHT}")


def test_an_unscored_answer_is_drawn_as_such_and_passages_are_never_stored(tiny_scorer):
    assert "not scored (no_context)" in tiny_scorer.score(QUESTION, [], RIGHT)._repr_html_()
    score = tiny_scorer.score(QUESTION, PASSAGES, RIGHT)
    assert "140 passengers" not in score.model_dump_json()
    assert Score.model_validate_json(score.model_dump_json()) == score


class Reply(BaseModel):
    answer: str
    notes: list[dict] = [{"text": "Built in 1998."}]


@pytest.mark.parametrize(
    ("answer", "field", "text"),
    [
        ({"answer": RIGHT}, None, f'{{"answer": "{RIGHT}"}}'),
        (Reply(answer=RIGHT), "answer", RIGHT),
        (Reply(answer=RIGHT), "notes.0.text", "Built in 1998."),
        (Reply(answer=RIGHT), "notes.text", '["Built in 1998."]'),
        ('```json\n{"year": 1998}\n```', "year", "1998"),
        ('<think>Hm.</think>Here it is:\n```JSON\n{"year": 1998}\n```', "year", "1998"),
    ],
)
def test_a_structured_answer_is_scored_whole_or_by_its_field(answer, field, text, tiny_scorer):
    score = tiny_scorer.score(QUESTION, PASSAGE, answer, field=field)
    assert (score.status, score.answer) == ("scored", text)


@pytest.mark.parametrize(("answer", "said"), [({"answer": RIGHT}, "no field 'year'"), (RIGHT, "JSON")])
def test_a_field_that_is_not_there_is_named(answer, said, tiny_scorer):
    score = tiny_scorer.score(QUESTION, PASSAGE, answer, field="year")
    assert score.status == "error"
    assert re.search(said, score.detail)
