"""Which rows `label` offers, marks on sentences, the spreadsheet, and what a fit makes of them."""

import csv
import json
import random
import shutil

import openpyxl
import pytest

from featuregap_rag import FeatureGapWarning, Score
from featuregap_rag.calibrate import calibrate, evaluate
from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.traffic.labels import read_labelled
from featuregap_rag.probe.store import load_probe
from tests.support import ROOT, error_line, labelled_rows, read_lines

TWO = "The Curlew was built in 1998. It carries 900 passengers."
EXTRAS = {
    "history": [{"role": "user", "content": "Tell me about the ferries."}],
    "metadata": {"ticket": "T-41"},
    "sources": ["fleet.pdf"],
    "logprobs": [{"token": "The", "logprob": -0.5}],
}


def logged(index, uncertainty=0.5, **fields):
    row = {"id": f"row-{index}", "question": f"Question {index}?", "context": ["A passage."], "answer": TWO} | fields
    score = Score(
        answer=row["answer"],
        uncertainty=uncertainty,
        threshold=0.5,
        status="scored",
        mode="reread",
        probe_id="invented",
        calibrated=False,
    )
    return {"log_format": 2, **row, "writer": "other", "score": score.model_dump()}


@pytest.fixture
def log(write_rows):
    return write_rows([logged(index, **EXTRAS) for index in range(6)], "log.jsonl")


@pytest.fixture
def sheet(cli, log, tmp_path):
    cli("label", log, "--export", tmp_path / "judge.xlsx")
    return tmp_path / "judge.xlsx"


def labels_of(log):
    return read_lines(log.with_suffix(".labels.jsonl"))


def table_of(sheet):
    return [list(row) for row in openpyxl.load_workbook(sheet).active.values]


def save(path, table, **form):
    if path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        second = workbook.create_sheet("Mine")
        for row in table:
            second.append(row)
        workbook.save(path)
    else:
        with path.open("w", newline="", encoding=form.pop("encoding", "utf-8")) as file:
            csv.writer(file, **form).writerows(table)
    return path


def filled(sheet, *verdicts):
    table = table_of(sheet)
    for row, cells in zip(table[1:], verdicts, strict=False):
        row[:2] = cells
    return table


def test_a_sentence_is_marked_and_all_that_the_log_knows_is_shown_and_kept(cli, log):
    screen = cli("label", log, keys="121n1y").stdout
    wrong, right = labels_of(log)
    assert [TWO[start:end] for start, end in wrong["faults"]] == ["It carries 900 passengers."]
    assert "faults" not in right
    assert {name: wrong[name] for name in EXTRAS} == EXTRAS
    for shown in ("T-41", "fleet.pdf", "Tell me about the ferries."):
        assert shown in screen


@pytest.mark.parametrize(("right", "wrong", "is_enough"), [(12, 3, False), (14, 2, False), (13, 3, True)])
def test_calibrating_is_suggested_once_the_labels_suffice(cli, write_rows, right, wrong, is_enough):
    log = write_rows([logged(index) for index in range(16)])
    said = cli("label", log, keys="y" * right + "n" * wrong + "q").output
    assert (f"Next: featuregap calibrate {log.with_suffix('.labels.jsonl')} --out probe" in said) == is_enough
    assert ("Calibrating needs 16 labels" in said) != is_enough


def test_the_order_of_rows_ignores_their_scores(cli, write_rows):
    log = write_rows([logged(index, index / 100) for index in range(100)], "log.jsonl")
    blind = write_rows([row | {"score": None} for row in read_lines(log)], "blind.jsonl")
    for path in (log, blind):
        cli("label", path, keys="y" * 12)
    assert [label["id"] for label in labels_of(log)] == [label["id"] for label in labels_of(blind)]


def test_a_stored_chosen_label_is_kept_and_counts_once_the_random_order_reaches_it(cli, log):
    cli("label", log, keys="yyyn")
    chosen = labels_of(log)[-1] | {"chosen": True}
    log.with_suffix(".labels.jsonl").write_text(json.dumps(chosen) + "\n")
    cli("label", log, keys="yy")
    assert labels_of(log)[0] == chosen
    assert chosen["id"] not in [row.id for row in read_labelled(log).rows]
    assert read_labelled(log).not_random == 1
    cli("label", log, keys="y")
    assert chosen["id"] in [row.id for row in read_labelled(log).rows]


def test_a_log_of_both_writers_gives_the_rows_of_one(write_rows):
    path = write_rows([logged(at, correct=True) | {"writer": "other" if at % 3 else "self"} for at in range(6)])
    with pytest.warns(FeatureGapWarning, match="skipped 2 rows.*--writer self"):
        assert [row.writer for row in read_labelled(path).rows] == ["other"] * 4
    with pytest.warns(FeatureGapWarning, match="skipped 4 rows"):
        assert [row.writer for row in read_labelled(path, writer="self").rows] == ["self"] * 2


def test_labels_marks_and_the_rest_of_the_log_become_a_probe(cli, write_rows, tiny_folder, tmp_path):
    chance, rows = random.Random(0), {}
    for row in labelled_rows(90):
        second = "Its crew is small." if row["correct"] else "A pier stands at Eel Bay."
        answer = f"{row['context'][0]} {second}"
        rows[row["id"]] = logged(0, chance.random(), **(row | {"answer": answer, "correct": None})), row["correct"]
    log = write_rows([row for row, _ in rows.values()], "log.jsonl")
    cli("label", log, "--export", tmp_path / "judge.xlsx", "--rows", 48)
    header, *table = table_of(tmp_path / "judge.xlsx")
    verdicts = [("right", None) if rows[row[header.index("Id")]][1] else ("wrong", 2) for row in table]
    cli("label", log, "--import", save(tmp_path / "done.xlsx", filled(tmp_path / "judge.xlsx", *verdicts)))

    fitted = calibrate(log, tiny_folder, tmp_path / "probe", unlabelled=20, dtype="float32")
    assert [fitted.metrics[name] for name in ("n", "unlabelled")] == [48, 20]
    assert evaluate(log, model=tiny_folder, dtype="float32")["n"] == 48

    assert fitted.metrics["tuned_to_marks"]
    assert load_probe(tmp_path / "probe").id == fitted.probe.id


@pytest.mark.parametrize(
    "text", ["=HYPERLINK(1)", "+1", "@SUM(A1)", "#N/A", "007", "1-2", "a\x07b\uffff", "_x0041_", "é" * 40_000]
)
def test_exported_cells_stay_text_and_whole(cli, write_rows, tmp_path, text):
    log = write_rows([logged(0, question=text, answer=text, context=[text])])
    cli("label", log, "--export", tmp_path / "judge.xlsx")
    header, row = openpyxl.load_workbook(tmp_path / "judge.xlsx").active.rows
    assert {(cell.data_type, cell.number_format) for cell in row if cell.value} == {("s", "@")}
    parts = [cell.value for title, cell in zip(header, row, strict=True) if title.value.startswith("Passage")]
    assert "".join(parts).replace("_x005F_", "_") == text.replace("\x07", "\\u0007").replace("\uffff", "\ufffd")


def test_the_sheet_shows_what_a_judge_needs_and_no_score(sheet):
    row = dict(zip(*table_of(sheet)[:2], strict=True))
    assert (row["Answer"], row["Passage 1"], row["Metadata"]) == (TWO, "A passage.", "ticket: T-41")
    assert (row["Sources"], row["Earlier messages"]) == ("Passage 1: fleet.pdf", "user: Tell me about the ferries.")
    assert row["Sentences"].endswith("\n2. It carries 900 passengers.")
    assert not any("0.5" in str(cell) for cell in row.values())


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("done.xlsx", {}),
        ("done.csv", {"encoding": "utf-8-sig"}),
        ("done.CSV", {"encoding": "cp1252", "delimiter": ";"}),
        ("done.txt", {"encoding": "utf-16", "delimiter": "\t"}),
    ],
)
def test_verdicts_come_back_however_the_sheet_was_sorted_and_saved(cli, log, sheet, tmp_path, name, form):
    header, *table = filled(sheet, (" Right ", None), (False, 2), (None, 1.2), ("skip", None), (1, None))
    ids = [row[header.index("Id")] for row in table]
    moved = [["Judged by Zoë"], [], *(["note", *row[::-1]] for row in (header, *table[::-1]))]
    assert "Read 5 " in cli("label", log, "--import", save(tmp_path / name, moved, **form)).stdout
    labels = {each["id"]: (each.get("correct"), len(each.get("faults", []))) for each in labels_of(log)}
    assert labels == dict(zip(ids, [(True, 0), (False, 1), (False, 2), (None, 0), (True, 0)], strict=False))
    assert "Read 0 " in cli("label", log, "--import", tmp_path / name).stdout


def test_bad_cells_are_all_named_and_nothing_is_saved(cli, log, sheet, tmp_path):
    table = filled(sheet, ("ｒｉｇｈｔ", None), ("partly", None), ("wrong", 3), ("right", 1), ("wrong", None))
    table[5][-1] = "k123"
    result = cli("label", log, "--import", save(tmp_path / "done.xlsx", [*table, ["wrong", *table[1][1:]]]))
    assert result.exit_code == 1
    for cause in ("3: Verdict holds 'partly'", "4: Wrong sentences", "5: the answer is", "6: its Key", "8: an earlier"):
        assert f"row {cause}" in result.stderr
    assert "row 2" not in result.stderr
    assert not log.with_suffix(".labels.jsonl").exists()


def test_a_sheet_with_verdicts_is_not_overwritten_until_they_are_imported(cli, log, sheet):
    save(sheet, filled(sheet, ("right", None)))
    assert "was not imported" in error_line(cli("label", log, "--export", sheet))
    assert "Wrote 5 rows" in cli("label", log, "--import", sheet, "--export", sheet).stdout


@pytest.mark.parametrize("cell", ["Z2", "D2"])
def test_a_sheet_with_notes_is_never_overwritten(cli, log, sheet, cell):
    assert "Wrote 6 rows" in cli("label", log, "--export", sheet).stdout
    workbook = openpyxl.load_workbook(sheet)
    workbook.active[cell] = "Ask the harbour office"
    workbook.save(sheet)
    assert "may hold work" in error_line(cli("label", log, "--export", sheet))


def test_labels_and_sheets_are_their_owners(cli, log, sheet):
    cli("label", log, keys="y")
    assert {path.stat().st_mode & 0o777 for path in (sheet, log.with_suffix(".labels.jsonl"))} == {0o600}


@pytest.mark.parametrize(
    ("name", "cause"), [("a.xlsx", "cannot read"), ("a.csv", "no columns Verdict"), ("a.ods", "save the sheet as")]
)
def test_another_file_is_refused_in_one_line(cli, log, tmp_path, name, cause):
    (tmp_path / name).write_text("question,answer\n")
    assert cause in error_line(cli("label", log, "--import", tmp_path / name))


def test_stored_labels_of_format_2_open_whole(tmp_path):
    path = shutil.copy(ROOT / "tests" / "fixtures" / "marked-2.labels.jsonl", tmp_path)
    wrong, right = read_rows(path)
    assert (wrong.correct, wrong.faults, right.correct) == (False, [(30, 56)], True)
    assert json.loads(json.dumps({name: getattr(wrong, name) for name in EXTRAS})) == EXTRAS
