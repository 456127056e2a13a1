import subprocess
import sys

import pytest

from featuregap_rag.log import Log, Observers
from tests.support import PASSAGE, QUESTION, RIGHT, read_lines

_WRITER = """
import sys, pathlib
from featuregap_rag.log import append_line
for number in range(40):
    append_line(pathlib.Path(sys.argv[1]), {"id": f"{sys.argv[2]}-{number}", "question": "q", "context": "x" * 70_000})
"""


def test_processes_never_mix_their_lines(tmp_path):
    log = tmp_path / "log.jsonl"
    writers = [subprocess.Popen([sys.executable, "-c", _WRITER, log, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert len({row["id"] for row in read_lines(log)}) == 160


def test_a_torn_line_costs_only_itself(tmp_path, tiny_scorer, cli):
    log, score = tmp_path / "log.jsonl", tiny_scorer.score(QUESTION, PASSAGE, RIGHT)
    observers = Observers(log=log)
    for question in ("first", "torn"):
        observers.tell(question, PASSAGE, score, "other")
    log.write_bytes(log.read_bytes()[:-30])
    assert [row["question"] for row in read_lines(cli("check", log).stdout)] == ["first"]
    observers.tell("third", PASSAGE, score, "other")
    assert [row["question"] for row in read_lines(cli("check", log).stdout)] == ["first", "third"]


def test_a_log_that_cannot_be_written_fails_no_app(tmp_path, tiny_scorer, caplog):
    log, seen = tmp_path / "log.jsonl", []
    observers = Observers(seen.append, log)
    log.unlink()
    log.mkdir()
    observers.tell(QUESTION, PASSAGE, tiny_scorer.score(QUESTION, PASSAGE, RIGHT), "other")
    assert len(seen) == 1
    assert "cannot write to the log" in caplog.text


def test_only_ids_and_named_keys_are_logged(tmp_path, tiny_scorer):
    log, score = tmp_path / "log.jsonl", tiny_scorer.score(QUESTION, PASSAGE, RIGHT)
    ids = {"thread_id": "7", "userId": 12}
    others = {"database_url": "postgres://a:b@c", "stripe_key": "sk", "secret_id": "s", "run_id": {"key": "sk"}}
    for given in (log, Log(log, metadata=["plan"])):
        Observers(log=given).tell(QUESTION, PASSAGE, score, "other", metadata=ids | others | {"plan": "gold"})
    assert [row["metadata"] for row in read_lines(log)] == [ids, ids | {"plan": "gold"}]


@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o644, 0o600), (0o640, 0o640)])
def test_a_log_is_its_owners_unless_shared_with_a_group(tmp_path, before, after):
    log = tmp_path / "log.jsonl"
    if before:
        log.touch()
        log.chmod(before)
    Observers(log=log)
    assert log.stat().st_mode & 0o777 == after


def test_a_log_that_was_rotated_away_is_private_again(tmp_path, tiny_scorer):
    observers = Observers(log=tmp_path / "log.jsonl")
    (tmp_path / "log.jsonl").unlink()
    observers.tell(QUESTION, PASSAGE, tiny_scorer.score(QUESTION, PASSAGE, RIGHT), "other")
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
