"""A first probe without data. The documents are invented."""

import warnings
from itertools import cycle

import numpy as np
import pytest

from featuregap_rag import FeatureGapError, FeatureGapWarning, Scorer
from featuregap_rag.calibrate import calibrate, pretrain
from featuregap_rag.calibrate.data.documents import facts_in
from featuregap_rag.calibrate.data.practice import practice_twins
from featuregap_rag.calibrate.data.practice.hardening import hardened, questions_of
from featuregap_rag.calibrate.data.practice.held_out import is_example_held_out
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.curriculum import graded_answers
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.calibrate.readings.reader import ModelFacts
from featuregap_rag.engine.task import Result
from featuregap_rag.probe.fingerprint import NO_MODEL
from tests.support import PASSAGE, QUESTION, RIGHT, ROOT, WRONG, error_line, labelled_rows, tiny_model, tiny_tokenizer

HANDBOOK = ROOT / "examples" / "handbook.txt"
PROMPT = "Notes: {context}\n\nTell me: {question}"


class ScriptedWriter:
    """Answers rightly and wrongly in turn."""

    facts = ModelFacts("scripted", depth=0, dtype="scripted", fingerprint=NO_MODEL)

    def read(self, chunks):
        answers = cycle(["It was 1998.", "It was 2004."])
        for chunk in chunks:
            yield {key: Result(next(answers), "scored", reading={"perplexity": np.ones(1)}) for key in chunk}


def test_any_model_gets_a_probe_for_both_writers(cli, tiny_folder, write_rows, tmp_path, monkeypatch):
    out, prompt = tmp_path / "probe", tmp_path / "prompt.txt"
    prompt.write_text(PROMPT)
    flags = "--share", 0.05, "--max-new-tokens", 4, "--dtype", "float32", "--prompt", prompt, "--documents", HANDBOOK
    examples = write_rows(labelled_rows(12))
    result = cli("pretrain", "--model", tiny_folder, "--out", out, "--examples", examples, *flags)
    assert "Also trained on: 12 examples" in (out / "README.md").read_text(encoding="utf-8")
    assert "erplexity" in result.stdout
    assert "Pretraining" in result.stderr
    assert " s left" in result.stderr

    scorer = Scorer.load(probe=out, dtype="float32")
    with warnings.catch_warnings():
        warnings.simplefilter("error", FeatureGapWarning)
        right, wrong = scorer.score_batch([(QUESTION, PASSAGE, RIGHT), (QUESTION, PASSAGE, WRONG)])
        own = scorer.answer(QUESTION, PASSAGE)
    assert right.uncertainty < wrong.uncertainty
    assert own.probe_id != right.probe_id
    assert not right.calibrated
    assert scorer.info.any_prompt
    assert scorer.info.template.messages[0].content == PROMPT

    with monkeypatch.context() as patched:  # a second run finds all of its work done
        patched.setattr(LocalReader, "read", lambda _self, chunks: pytest.fail("read again") if chunks else iter(()))
        settings = {"share": 0.05, "max_new_tokens": 4, "dtype": "float32", "prompt": PROMPT, "documents": HANDBOOK}
        assert pretrain(tiny_folder, examples=examples, **settings).probe.id == own.probe_id

    calibrate(labelled_rows(32), tiny_folder, out, start_from=out, dtype="float32")
    assert Scorer.load(probe=out, dtype="float32").score(QUESTION, PASSAGE, RIGHT).calibrated


def test_the_prior_warns_once_and_names_the_command(tiny_folder):
    scorer = Scorer.load(tiny_folder)
    with pytest.warns(FeatureGapWarning) as caught:
        for _ in range(2):
            scorer.score(QUESTION, PASSAGE, RIGHT)
    (warning,) = caught
    assert f"featuregap pretrain --model {tiny_folder}" in str(warning.message)


def test_hardships_take_the_evidence_away_or_add_its_double():
    questions = questions_of(practice_twins("train"))
    plain = {(each.row.group, each.row.question): each for each in questions}
    made = list(hardened(questions))
    assert {each.hardship for each in made} == {"none", "missing_evidence", "near_duplicate", "sampled"}
    for question in made:
        before, after = set(plain[question.row.group, question.row.question].row.context), set(question.row.context)
        assert (after < before) == (question.hardship == "missing_evidence") == (question.row.references == [])
        assert (after > before) == (question.hardship == "near_duplicate")


def test_facts_come_from_every_text_file_of_a_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "fleet.MD").write_text("# Fleet\r\n\r\nThe oldest boat was built\r\nin 1998 at the yard.", "utf-8-sig")
    (tmp_path / "inner" / "船.txt").write_text("这艘名叫马洛号的渡轮在旺季的时候每次可以搭载240名乘客。", "utf-8")
    (tmp_path / "logo.png").write_bytes(b"\x89PNG")
    assert {fact.value for fact in facts_in(tmp_path)} == {"1998", "240"}


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.pdf", b"%PDF", "holds no .txt"),
        ("a.txt", b"hello there", "no sentence"),
        ("a.txt", b"\xff\xfe", "no sentence"),
    ],
)
def test_documents_that_give_nothing_are_refused_before_the_model_loads(name, content, said, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FeatureGapError, match=said):
        pretrain("./no-such-model", documents=tmp_path)


def test_a_flag_of_the_other_form_is_refused(cli, tmp_path):
    command = "pretrain", "--model", "./no-such-model", "--out", tmp_path / "probe"
    assert "--documents applies only with no DATA" in error_line(cli(*command, "rows.csv", "--documents", HANDBOOK))
    assert "--retriever applies only with DATA" in error_line(cli(*command, "--retriever", "app:search"))


def test_examples_are_checked_before_the_model_loads():
    with pytest.raises(FeatureGapError, match="neither references nor labels"):
        pretrain("./no-such-model", examples=[{"question": QUESTION, "context": PASSAGE}])


def test_examples_are_refused_for_a_model_that_gets_no_checker():
    with pytest.raises(FeatureGapError, match="--examples train a checker"):
        pretrain(tiny_model("mamba", attention="eager"), tokenizer=tiny_tokenizer(), examples=labelled_rows(4))


def test_a_question_of_the_examples_trains_the_checker_or_fits_the_probe_but_never_both():
    rows = [Row(QUESTION, [f"{PASSAGE} It was trip {trip}."], references=["1998"], id=trip) for trip in range(60)]
    given = Row(QUESTION, [PASSAGE], WRONG, correct=False, id="given")
    trained = graded_answers(ScriptedWriter(), Framing(), make_grader("match"), 0.0, [*rows, given])
    held_out = {row.id for row in rows if is_example_held_out(row)}
    assert 0 < len(held_out) < 20
    assert {row.id for row in trained} == {*range(60), "given"} - held_out
    assert all(row.correct == (row.answer == "It was 1998.") for row in trained)
    assert {row.correct for row in trained if row.id != "given"} == {True, False}
