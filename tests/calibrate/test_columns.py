import json
import subprocess
import sys
import warnings

import pandas
import pytest

from featuregap_rag import FeatureGapError, FeatureGapWarning
from featuregap_rag.calibrate import calibrate
from featuregap_rag.calibrate.data.files import read_rows
from tests.support import read_lines

ASKED = {"question": "When?", "context": ["In 1998."]}
ANSWERED = ASKED | {"answer": "It was 1989."}
EXTRAS = {
    "faults": [[7, 11]],
    "history": [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello!"}],
    "logprobs": [{"token": "It", "logprob": -0.5, "top_logprobs": []}],
    "metadata": {"ticket": 7, "label": "billing"},
    "sources": ["a.pdf"],
}


def as_table(tmp_path, row):
    cells = {name: json.dumps(value) if isinstance(value, dict | list) else value for name, value in row.items()}
    pandas.DataFrame([cells]).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def labelled(*labels, **columns):
    return [
        row.correct for row in read_rows([ANSWERED | {"reference": "1", "label": each} for each in labels], columns)
    ]


@pytest.mark.parametrize("name", ["has_answer", "gold_text", "human_label", "answers", "run.output.text"])
def test_a_column_like_an_answer_a_reference_or_a_label_is_not_dropped_in_silence(name):
    with pytest.warns(FeatureGapWarning, match=f"unused columns.*'{name}'"):
        read_rows([ASKED | {name: "x"}])


def test_the_loser_of_two_names_is_reported():
    with pytest.warns(FeatureGapWarning, match="'response'"):
        read_rows([ANSWERED | {"response": "Another.", "reference": "1998"}])


def test_a_reference_that_lies_only_in_the_metadata_is_reported():
    with pytest.warns(FeatureGapWarning, match="'metadata.ground_truth'"):
        read_rows([ANSWERED | {"metadata": {"ground_truth": "1998"}}])


def test_a_data_frames_records():
    cells = {"context": pandas.Series(ASKED["context"]).to_numpy(), "answer": pandas.NA, "note": pandas.NaT}
    assert read_rows([ASKED | cells])[0].as_json() == ASKED


def test_other_unused_columns_are_for_check_alone(cli, write_rows):
    path = write_rows([ASKED | {"_id": {"$oid": "1"}, "answer_tokens": 3, "Antwort\x1b": "1998", "final_answer": None}])
    with warnings.catch_warnings(action="error"):
        read_rows(path)
    assert "unused columns: '_id.$oid', 'answer_tokens', 'Antwort\\x1b'" in cli("check", path).stderr


@pytest.mark.parametrize(
    ("field", "path", "expected"),
    [
        ("answer", "run.steps[1].say", "Two."),
        ("answer", "run.steps.0.say", "One."),
        ("answer", "Run.steps[-1].say", "Two."),
        ("answer", "run.a.b.c", "Dotted."),
        ("context", "run.steps.say", ["One.", "Two."]),
        ("references", "run.steps[*].say", ["One.", "Two."]),
    ],
)
def test_a_path_leads_into_objects_lists_and_cells(tmp_path, field, path, expected):
    row = ASKED | {"run": {"steps": [{"say": "One."}, {"say": "Two."}], "a.b": {"c": "Dotted."}}}
    for data in ([row], as_table(tmp_path, row)):
        assert getattr(read_rows(data, {field: path})[0], field) == expected


def test_a_path_that_leads_nowhere_is_named():
    with pytest.raises(FeatureGapError, match=r"no column 'run.steps\[3\]'; found: .*run.steps"):
        read_rows([ASKED | {"run": {"steps": ["One."]}}], {"answer": "run.steps[3]"})


def test_a_field_can_be_left_empty():
    assert read_rows([ANSWERED], {"answer": "-"}, notes=[])[0].answer is None


def test_json_in_a_cell_stays_a_structured_answer(tmp_path):
    text = '{"city": "Oster", "year": 1998}'
    (row,) = read_rows(as_table(tmp_path, ASKED | {"actual_output": text, "expected_output": text}))
    assert (row.answer, row.references) == (text, [text])


def test_worded_labels():
    assert labelled("Correct Answer", "incorrect_answer", "Refusal", "hallucinated") == [True, False, None, False]
    words = {"right": 'A, "Yes, mostly"', "wrong": "Yes", "declined": "n/a"}
    assert labelled("a", "Yes, mostly", "yes", "N/A", "pass", **words) == [True, True, False, None, True]
    assert labelled(1, 0, True, 5.0, wrong="1", right="0,5") == [False, True, False, True]


def test_a_refusal_with_no_reference_still_has_a_label():
    assert read_rows([ANSWERED | {"label": "Refusal"}])[0].correct is False


@pytest.mark.parametrize(
    ("label", "columns", "cause"),
    [
        ("Partly correct", {}, "'Partly correct'.*--column right=WORD"),
        (0, {"correct": "label", "wrong": "1"}, "neither right nor wrong"),
        ("A", {"right": "A", "wrong": "a"}, "two meanings"),
    ],
)
def test_a_label_is_never_guessed(label, columns, cause):
    with pytest.raises(FeatureGapError, match=cause):
        labelled(label, **columns)


def test_a_labels_words_add_up_on_the_command_line(cli, write_rows):
    path = write_rows([ANSWERED | {"note": {"grade": grade}} for grade in "ABCD"])
    flags = ["--column=correct=note.grade", "--column=right=A", "--column=right=B", "--column=wrong=C,D"]
    assert [row["correct"] for row in read_lines(cli("check", path, *flags).stdout)] == [True, True, False, False]


@pytest.mark.filterwarnings("error")
def test_the_optional_fields_are_read_and_written(tmp_path, write_rows):
    row = ANSWERED | EXTRAS
    for data in (as_table(tmp_path, row), write_rows([{"log_format": 2, **row}]), read_rows([row])):
        notes = []
        assert json.loads(json.dumps(read_rows(data, notes=notes)[0].as_json())) == row
        assert not notes


def test_messages_give_the_question_and_its_history():
    (row,) = read_rows([{"input": [*EXTRAS["history"], {"role": "user", "content": "When?"}], "context": "c"}])
    assert (row.question, row.history) == ("When?", EXTRAS["history"])
    with pytest.raises(FeatureGapError, match="do not end with the user's"):
        read_rows([{"input": EXTRAS["history"], "context": "c"}])


def test_their_other_forms():
    given = {"chat_history": [("human", "Hello."), ("ai", "Hello!")], "logprobs": {"content": EXTRAS["logprobs"]}}
    given |= {
        "answer": " It\r\nwas 1989.",
        "faults": [[9, 13]],
        "context": ["", "In 1998."],
        "sources": [None, "a.pdf"],
    }
    (row,) = read_rows([ASKED | given])
    assert (row.history, row.logprobs, row.sources) == (EXTRAS["history"], EXTRAS["logprobs"], ["a.pdf"])
    assert [row.answer[start:end] for start, end in row.faults] == ["1989"]


@pytest.mark.parametrize("name", EXTRAS)
@pytest.mark.parametrize("value", [3, "a.pdf", [[1, 99], 2], [{"kwargs": 1}]])
def test_another_tools_column_of_that_name_is_passed_over_unless_it_was_asked_for(name, value):
    notes = []
    assert read_rows([ANSWERED | {name: value}], notes=notes)[0].as_json() == ANSWERED
    assert name in notes[0]
    with pytest.raises(FeatureGapError, match=f"row 1: '{name}'"):
        read_rows([ANSWERED | {name: value}], {name: name})


def test_a_token_outside_the_servers_list_has_no_logprob():
    tokens = [{"token": "It", "logprob": None}]
    assert read_rows([ANSWERED | {"logprobs": tokens}])[0].logprobs == tokens


def test_sources_can_still_be_the_passages():
    (row,) = read_rows([{"question": "When?", "sources": ["In 1998."]}], {"context": "sources"})
    assert row.as_json() == ASKED


def test_a_log_of_a_later_format_is_refused(write_rows):
    with pytest.raises(FeatureGapError, match="upgrade"):
        read_rows(write_rows([{"log_format": 3, **ANSWERED}]))


@pytest.mark.parametrize("labels", [[True] * 16, [True] * 15 + [False], [True, False], [None] * 16])
def test_check_gives_the_reason_that_calibrate_would(cli, write_rows, labels):
    path = write_rows([ANSWERED | {"correct": each} for each in labels])
    with pytest.raises(FeatureGapError) as refusal:
        calibrate(path, "no/model")
    assert str(refusal.value) in cli("check", path).stderr


def test_help_and_check_load_no_heavy_library(write_rows):
    program = (
        "import sys; from featuregap_rag.calibrate.cli import main\n"
        f"for arguments in (['--help'], ['check', {str(write_rows([ASKED]))!r}]):\n"
        "    main(arguments, standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split()
    assert {"numpy", "scipy", "sklearn", "huggingface_hub", "httpx", "openai", "pyarrow"} & set(loaded) == set()
