import subprocess
import sys

from featuregap_rag.log import Observers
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
