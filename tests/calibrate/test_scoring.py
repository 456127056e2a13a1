import tracemalloc

from featuregap_rag.calibrate.scoring import score_file
from tests.support import PASSAGE, QUESTION, RIGHT, read_lines


def test_each_row_is_answered_or_reread_as_it_asks(cli, write_rows, tiny_folder, tiny_scorer):
    asked = {"question": QUESTION, "context": PASSAGE}
    rows = write_rows([asked | {"answer": RIGHT, "id": 7}, asked, asked | {"answer": RIGHT, "writer": "self"}])
    scores = read_lines(cli("score", rows, "--model", tiny_folder).stdout)
    assert [(each["id"], each["mode"]) for each in scores] == [(7, "reread"), ("2", "same_pass"), ("3", "reread")]
    probes = tiny_scorer.info.probes
    assert [each["probe_id"] for each in scores] == [probes[writer].probe_id for writer in ("other", "self", "self")]


def test_memory_does_not_grow_with_the_file(write_rows, tiny_folder):
    def peak(count):
        rows = write_rows({"question": QUESTION, "context": "x" * 50_000, "answer": RIGHT} for _ in range(count))
        tracemalloc.start()
        try:
            assert sum(1 for _ in score_file(rows, None, None, False, model=tiny_folder)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) * 1.5 > peak(1000)
