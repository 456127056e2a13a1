"""A first probe without data. The documents are invented."""

import warnings
from dataclasses import replace
from types import SimpleNamespace

import pytest

from featuregap_rag import FeatureGapError, FeatureGapWarning, Scorer
from featuregap_rag.calibrate import calibrate, pretrain, pretraining
from featuregap_rag.calibrate.calibration import Calibration
from featuregap_rag.calibrate.data.documents import facts_in
from featuregap_rag.calibrate.data.practice import practice_twins
from featuregap_rag.calibrate.data.practice.hardening import hardened, questions_of
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.probe.store import SHIPPED, load_probe
from tests.support import PASSAGE, QUESTION, RIGHT, ROOT, WRONG, error_line, labelled_rows

HANDBOOK = ROOT / "examples" / "handbook.txt"
PROMPT = "Notes: {context}\n\nTell me: {question}"


def test_any_model_gets_a_probe_for_both_writers(cli, tiny_folder, tmp_path, monkeypatch):
    out, prompt = tmp_path / "probe", tmp_path / "prompt.txt"
    prompt.write_text(PROMPT)
    flags = "--share", 0.05, "--max-new-tokens", 4, "--dtype", "float32", "--prompt", prompt, "--documents", HANDBOOK
    result = cli("pretrain", "--model", tiny_folder, "--out", out, *flags)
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
        assert pretrain(tiny_folder, **settings).probe.id == own.probe_id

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


@pytest.mark.parametrize(("checkers_auroc", "has_checker"), [(0.6, False), (0.99, True)])
def test_own_answers_go_to_the_checker_only_if_it_ranks_them_better(monkeypatch, checkers_auroc, has_checker):
    with_claim_head = load_probe(SHIPPED / "granite-4.0-350m-auto-self")
    other = load_probe(SHIPPED / "granite-4.0-350m-auto-other")
    info = with_claim_head.info.model_copy(update={"metrics": {"auroc": checkers_auroc}})
    with_checker = replace(with_claim_head, info=info, claims=other.checker, companion=other)

    def fitted(_practice, _reader, framing, _grader):
        return Calibration(with_checker if framing.checker else with_claim_head, None)

    often_wrong = SimpleNamespace(own=[SimpleNamespace(wrong=index % 2) for index in range(100)])
    monkeypatch.setattr(pretraining, "read_practice", lambda *_: often_wrong)
    monkeypatch.setattr(pretraining, "read_held_out_practice", lambda *_: often_wrong)
    monkeypatch.setattr(pretraining, "fit_practice", fitted)
    probe = pretraining.first_probes(None, Framing(checker=other.checker), make_grader("match"), 1.0).probe
    assert bool(probe.checker) == has_checker
    assert probe.companion is other
