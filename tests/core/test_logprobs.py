"""Scoring from a writer's own log-probabilities."""

import json
import re
import subprocess
import sys

import pytest

from featuregap_rag import FeatureGapError, Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.log import Observers
from tests.support import PASSAGE, QUESTION, RIGHT, assert_clearly, labelled_rows, read_lines


def tokens(text, logprob=-0.05):
    return [{"token": token, "logprob": logprob} for token in re.findall(r"\s*(?:\w+|\W)", text)]


def score(answer, logprobs, question=QUESTION, context=PASSAGE):
    return Scorer.from_logprobs().score(question, context, answer, logprobs=logprobs)


def test_a_sure_writers_wrong_value_is_rejected():
    wrong = RIGHT.replace("1998", "1962")
    assert_clearly(score(RIGHT, tokens(RIGHT)), accepted=True)
    assert_clearly(score(wrong, tokens(wrong)), accepted=False)


def test_an_unsure_writer_raises_the_score():
    assert score(RIGHT, tokens(RIGHT, -2.0)).uncertainty > 2 * score(RIGHT, tokens(RIGHT)).uncertainty


def test_reasoning_json_and_the_enclosing_object_change_nothing():
    plain = score(RIGHT, tokens(RIGHT)).uncertainty
    thought = tokens("<think>Or was it 1432?</think>", -9999) + tokens(RIGHT)
    for logprobs in (thought, {"content": tokens(RIGHT)}, tokens(json.dumps({"answer": RIGHT}))):
        assert score(RIGHT, logprobs).uncertainty == pytest.approx(plain)


def test_tokens_may_hold_parts_of_characters():
    answer = "渡轮建于1987年。"
    split = [{"token": "\ufffd", "logprob": -0.01, "bytes": [byte]} for byte in answer.encode()]
    assert_clearly(score(answer, split, "渡轮建于哪一年？", "马洛号渡轮建于1987年。"), accepted=True)


@pytest.mark.parametrize("mark", ["▁", "Ġ", ""])
def test_a_vocabularys_marks_and_the_end_of_the_turn_change_nothing(mark):
    marked = [each | {"token": each["token"].replace(" ", mark)} for each in tokens(RIGHT)]
    found = score(RIGHT, [*marked, {"token": "<|im_end|>", "logprob": -9.0, "bytes": []}])
    assert found.uncertainty == pytest.approx(score(RIGHT, tokens(RIGHT)).uncertainty, abs=0.01)


def test_the_openai_clients_objects_with_escaped_bytes_and_escaped_json_spell_the_answer():
    from openai.types.chat.chat_completion import ChoiceLogprobs
    from openai.types.completion_choice import Logprobs

    answer = "渡轮建于1987年。"
    pieces = [chr(byte) if byte < 128 else f"bytes:\\x{byte:02x}" for byte in answer.encode()]
    older = Logprobs(tokens=pieces, token_logprobs=[-0.01] * len(pieces))
    packed = ChoiceLogprobs(content=[each | {"top_logprobs": []} for each in tokens(json.dumps({"answer": answer}))])
    for logprobs in (older, packed):
        assert score(answer, logprobs, "渡轮建于哪一年？", "马洛号渡轮建于1987年。").status == "scored"


@pytest.mark.parametrize(
    ("logprobs", "said"),
    [
        (None, "logprobs=True"),
        ([], "logprobs=True"),
        (tokens("Something else entirely."), "do not spell this answer"),
        (tokens(RIGHT.replace("1998", "1962")), "do not spell this answer"),
        ([{"token": "The"}], "logprobs[0]['logprob']"),
        ([{"token": RIGHT, "logprob": float("nan")}], "logprobs[0]['logprob']"),
    ],
)
def test_without_them_the_answer_is_unscored(logprobs, said):
    found = score(RIGHT, logprobs)
    assert (found.status, found.accepted) == ("error", False)
    assert said in found.detail


def test_a_table_of_thousands_of_rows_is_refused_before_it_is_parsed():
    found = score("| Boat | Seats |\n|---|---|\n" + "| Curlew | 140 |\n" * 5000, None)
    assert found.status == "too_long"
    assert "5,002 lines" in found.detail


def test_it_cannot_write():
    assert "no model" in Scorer.from_logprobs().answer(QUESTION, PASSAGE).detail


def test_it_imports_no_torch():
    program = (
        "import sys; from featuregap_rag import Scorer\n"
        f"score = Scorer.from_logprobs().score({QUESTION!r}, {PASSAGE!r}, {RIGHT!r}, logprobs={tokens(RIGHT)!r})\n"
        "print(score.status, 'torch' in sys.modules, 'transformers' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["scored", "False", "False"]


def test_a_log_keeps_them_and_calibrate_learns_from_them(tmp_path, tiny_folder, tiny_probe):
    """Here the labels follow the writer's doubt alone."""
    observers, rows = Observers(log=tmp_path / "log.jsonl"), labelled_rows(64, noise=0.5)
    for row in rows:
        given = tokens(row["answer"], -0.1 if row["correct"] else -1.0)
        found = score(row["answer"], given, row["question"], row["context"])
        observers.tell(row["question"], row["context"], found, "other", logprobs=given)
    logged = read_lines(tmp_path / "log.jsonl")
    labelled = [line | {"correct": row["correct"]} for line, row in zip(logged, rows, strict=True)]
    assert calibrate(labelled, out=tmp_path / "probe").metrics["auroc"] > 0.95
    for scorer in (Scorer.from_logprobs(tmp_path / "probe"), Scorer.load(probe=tmp_path / "probe")):
        assert scorer.score(QUESTION, PASSAGE, RIGHT, logprobs=tokens(RIGHT)).calibrated
    with pytest.raises(FeatureGapError, match=r"Scorer\.from_logprobs"):
        Scorer.load(tiny_folder, tmp_path / "probe")
    with pytest.raises(FeatureGapError, match=r"Scorer\.load"):
        Scorer.from_logprobs(tiny_probe)


@pytest.mark.parametrize(
    ("answer", "guessed", "logprob"),
    [
        ("The Curlew was built in Norway by Viking pirates in 1432.", "Norway Viking pirates 1432", -6),
        ("The Curlew was built in 1998. It sank near Oslo in a storm.", "sank near Oslo storm", -15),
    ],
)
def test_new_words_that_the_writer_was_unsure_of_are_rejected(answer, guessed, logprob):
    given = [
        token | {"logprob": logprob} if token["token"].strip() in guessed.split() else token for token in tokens(answer)
    ]
    found = score(answer, given, "When was the Curlew built?", "The Curlew was built in 1998.")
    assert_clearly(found, accepted=False)
    assert set(guessed.split()) <= {answer[start:end] for start, end in found.sentences[-1].doubtful}


def test_one_rare_synonym_and_doubt_about_copied_words_are_no_guess():
    answer = RIGHT.replace("built", "constructed")
    assert "exact" not in score(answer, tokens(answer, -6)).contributions


def test_the_zeros_of_speculative_decoding_are_not_believed():
    first, *later = tokens(RIGHT, 0.0)
    found = score(RIGHT, [first | {"logprob": -0.3}, *later])
    assert found.status == "error"
    assert "speculative" in found.detail
    assert score(RIGHT, [first, later[0] | {"logprob": -1e-7}, *later[1:]]).accepted


@pytest.mark.parametrize("broken", ["渡", "轮建", "于年。", "渡轮建于年。"])
@pytest.mark.parametrize("thought", ["", "<think>\ufffd\ufffd, so</think>"])
def test_ollamas_broken_characters_stand_for_the_answers(broken, thought):
    answer = "渡轮建于1987年。"
    pieces = [thought, *(piece for sign in answer for piece in ("\ufffd" * 3 if sign in broken else sign))]
    given = [{"token": piece, "logprob": -0.01, "bytes": list(piece.encode())} for piece in pieces]
    asked = "渡轮建于哪一年？", "马洛号渡轮建于1987年。"
    assert_clearly(score(answer, given, *asked), accepted=True)
    assert score(answer.replace("87", "62"), given, *asked).status == "error"
