import csv
import io
import json
import os
import subprocess
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featuregap_rag import FeatureGapError
from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.data.inputs import read_template
from tests.support import COMMAND, error_line, read_lines

ROWS = [
    {"question": "Code?", "context": ['It is "007"; no, 7.', "Línea\ndos"], "answer": "007", "correct": True},
    {"question": "=1+1", "context": ["x" * 200_000], "answer": "None", "correct": False},
]
SEEDED = settings(derandomize=True, max_examples=80, deadline=None, database=None)


def table(header=("question", "context", "answer", "correct"), labels=("true", "false"), rows=ROWS):
    return [header] + [
        [row["question"], json.dumps(row["context"]), row["answer"], labels[not row["correct"]]] for row in rows
    ]


def delimited(lines, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(lines)
    return text.getvalue()


def understood(path, **options):
    return [row.as_json() for row in read_rows(path, **options)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", delimited(table())),
        ("a.csv", f"```csv\n{delimited(table())}```\n"),
        ("a.tsv", delimited(table(), "\t")),
        ("a.CSV", "\ufeff" + delimited(table(labels=("Yes", "NO")), ";")),
        ("a.csv", delimited(table((" Question", "CONTEXTS", "Actual Output", "Is Correct"), ("1.0", "0")))),
        ("a.csv", delimited(table(("user_input", "retrieved_contexts", "response", "label"), ("pass", "Fail")))),
        ("a.csv", delimited([[index or "", *line] for index, line in enumerate(table())])),
        ("a.csv", delimited([["Ferry questions, March"], [], *table()[:2], ["", "", "", ""], table()[2], []])),
        ("a.json", json.dumps(ROWS)),
        ("a.json", json.dumps({"rows": ROWS})),
        ("a.json", json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]})),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, ROWS))),
    ],
    ids=lambda value: value[:20],
)
def test_text_files_as_users_save_them(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    assert understood(tmp_path / name) == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_each_encoding_reads_the_same_in_each_form(tmp_path, suffix, encoding):
    rows = [ROWS[1], ROWS[0] | {"question": "¿Größe – 5 €, “café”?"}]
    texts = {
        "csv": delimited(table(rows=rows)),
        "json": json.dumps(rows, ensure_ascii=False),
        "jsonl": "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    }
    (tmp_path / f"a.{suffix}").write_bytes(texts[suffix].encode(encoding))
    assert understood(tmp_path / f"a.{suffix}") == rows


def test_a_prompt_is_read_like_any_other_text(tmp_path):
    (tmp_path / "prompt.txt").write_bytes("Größe: {context}\r\n{question}".encode("utf-16"))
    assert read_template(tmp_path / "prompt.txt").messages[0].content == "Größe: {context}\n{question}"


def test_output_is_utf_8_whatever_the_code_page(write_rows):
    row = {"question": "渡轮?", "context": ["café"]}
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output([*COMMAND, "check", write_rows([row])], env=environment)
    assert json.loads(output.decode()) == row


def test_parquet_names_its_extra(tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (tmp_path / "a.parquet").touch()
    assert "pyarrow, of the extra [parquet]" in error_line(cli("check", tmp_path / "a.parquet"))


def test_parquet_and_workbooks(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert understood(tmp_path / "a.parquet") == ROWS
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Rows")
    for line in [["Ferry questions"], [], *table(labels=(True, False), rows=ROWS[:1]), ["Share?", "A quarter.", 0.25]]:
        sheet.append(line)
    sheet["C5"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    share = {"question": "Share?", "context": ["A quarter."], "answer": "25%"}
    assert understood(tmp_path / "a.xlsx") == [ROWS[0], share]


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("numpy_list_cells.csv", ()),
        ("spreadsheet_semicolons.csv", ()),
        ("deepeval_test_cases.json", ("correct",)),
        ("llamaindex_dataset.json", ("answer", "correct")),
    ],
)
def test_exports_give_the_expected_rows(shared, cli, name, lacks):
    expected = read_lines(shared / "user-files" / "expected.jsonl")
    found = read_lines(cli("check", shared / "user-files" / name).stdout)
    assert found == [{field: value for field, value in row.items() if field not in lacks} for row in expected]


def test_real_exports(shared, cli):
    ragas, deepeval = (
        read_rows(shared / "user-files" / name) for name in ("ragas_v02_results.csv", "deepeval_goldens.csv")
    )
    assert (len(ragas), len(deepeval)) == (4, 15)
    assert all(len(row.context) > 1 for row in ragas)
    assert any(len(row.context) > 1 for row in deepeval)
    line = error_line(cli("check", shared / "user-files" / "langsmith_dataset.csv"))
    assert "no context column" in line
    assert "input_question" in line


def test_any_other_name_takes_a_flag(cli, write_rows):
    path = write_rows([{"Frage": "Wo?", "Texte": "Hier."}])
    assert "found: Frage, Texte" in error_line(cli("check", path))
    result = cli("check", path, "--column", "question=frage", "--column", "context=Texte")
    assert read_lines(result.stdout) == [{"question": "Wo?", "context": ["Hier."]}]


def test_an_unused_column_of_empty_lists_gives_no_warning(tmp_path):
    (tmp_path / "a.csv").write_text("question,context,mediaReferences\nWhen?,In 1998.,[]\n")
    notes = []
    assert read_rows(tmp_path / "a.csv", notes=notes)
    assert not notes


def test_an_empty_list_of_references_is_not_a_blank_cell(tmp_path):
    (tmp_path / "a.csv").write_text("question,context,references\nq,c,[]\nq,c,\n")
    assert [row.references for row in read_rows(tmp_path / "a.csv")] == [[], None]


@pytest.mark.parametrize(
    ("references", "note"),
    [(["a"] * 16, ""), (["a"] * 8, "too few rows: 8"), (["a"] * 15 + [None], "line 16: it has neither a reference")],
)
def test_check_says_what_calibrate_would_refuse(cli, write_rows, references, note):
    result = cli("check", write_rows([{"question": "q", "context": "c", "reference": each} for each in references]))
    assert result.exit_code == 0
    assert len(read_lines(result.stdout)) == len(references)
    assert note in result.stderr
    assert bool(result.stderr) == bool(note)


def test_all_bad_rows_are_listed_at_once(tmp_path, cli):
    good = {"question": "q", "context": "c"}
    lines = [good, {"context": "c"}, good | {"correct": True}, good | {"answer": "a", "correct": "maybe"}, [1]]
    (tmp_path / "a.jsonl").write_text("\n".join([*map(json.dumps, lines), "{broken", "[" * 100_000]))
    result = cli("check", tmp_path / "a.jsonl")
    causes = ["question is missing", "no answer", "'maybe'", "must be an object", "not valid JSON", "nested"]
    assert result.exit_code == 1
    assert not result.stdout
    for number, (line, cause) in enumerate(zip(result.stderr.splitlines(), causes, strict=True), 2):
        assert f"a.jsonl, line {number}: " in line
        assert cause in line


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"question,context,contexts\nq,one,two\n", "line 2: 'context' and 'contexts' could each be"),
        ("a.csv", b"question,context,answer,label\nq,c,a,1\n", "could mark either right or wrong"),
        ("a.csv", b"question,context\nq,one, two\n", "line 2: it has more cells"),
        ("a.csv", b'question,context\nq,"open\nq,c\n', "line 2: its quotes do not pair up"),
        ("a.csv", b"question,context\nq,\"['cut', 'sho\"\n", "cut short"),
        ("a.csv", "question,context\nq,Паром построен\n".encode("cp1251"), "not UTF-8"),
        ("a.csv", "question,context\nq,café\n".encode() + b"\xe9", "not UTF-8"),
        ("a.csv", b"", "no rows"),
        ("a.jsonl", b'[\n{"question": "q"}\n]', "one JSON array"),
        ("a.xlsx", b"not a workbook", "cannot read"),
        ("a.pdf", b"", "must end in one of"),
        pytest.param("a.jsonl", b"x" * (33 << 20), "limit of 32 MiB", id="huge"),
    ],
)
def test_what_is_ambiguous_or_too_large_is_named(tmp_path, cli, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in error_line(cli("check", tmp_path / name))


def test_any_text_survives_any_form(tmp_path):
    text = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r"), min_size=1).filter(str.strip)
    text = text.map(str.strip)
    row = st.fixed_dictionaries(
        {"question": text, "context": st.lists(text, min_size=1, max_size=3), "answer": text, "correct": st.booleans()}
    )

    @SEEDED
    @given(st.lists(row, min_size=1, max_size=3), st.sampled_from(",;\t"))
    def check(rows, separator):
        (tmp_path / "a.csv").write_text(delimited(table(rows=rows), separator), encoding="utf-8", newline="")
        (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(each, ensure_ascii=False) for each in rows), "utf-8")
        assert understood(tmp_path / "a.csv") == understood(tmp_path / "a.jsonl") == rows

    check()


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "xlsx", "parquet"])
def test_any_bytes_give_rows_or_a_message_that_names_the_file(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    pieces = st.sampled_from(
        [b"question,context\n", b'{"question": "q", "context": ', b'"', b"[", b"]", b"}", b"\n", b","]
    )

    @SEEDED
    @given(st.lists(pieces | st.binary(max_size=3), max_size=10))
    def check(parts):
        path.write_bytes(b"".join(parts))
        try:
            assert all(row.question for row in read_rows(path))
        except FeatureGapError as error:
            assert str(path) in str(error)

    check()
