import json
import os
import shutil
from pathlib import Path

import pytest
import transformers
from click.testing import CliRunner

from featuregap_rag import Scorer
from featuregap_rag.calibrate import calibrate
from featuregap_rag.calibrate.cli import main
from featuregap_rag.calibrate.readings.local_reader import LocalReader
from featuregap_rag.engine.scheduling import worker
from tests.gguf import llama_serving, write_gguf
from tests.support import SMALL_MODEL, labelled_rows, tiny_model, tiny_tokenizer

transformers.logging.disable_progress_bar()  # as the command does when it starts, off a terminal
os.environ["LANGSMITH_TRACING"] = "false"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["FEATUREGAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _nothing_read_yet():
    """So that a test's passes do not depend on what others had the shared scorers read."""
    for each in list(worker._workers):
        if thread := each._thread:
            thread.join()
        each._scheduler.cache.clear()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATUREGAP_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tasks_done(monkeypatch):
    done, read = [], LocalReader.read

    def counting(self, chunks):
        tasks = {key: task for chunk in chunks for key, task in chunk.items()}
        for batch in read(self, chunks):
            done.extend(tasks[key] for key in batch)
            yield batch

    monkeypatch.setattr(LocalReader, "read", counting)
    return done


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def scorer():
    """The real small model, in float32 so that two ways to one score can be compared closely."""
    return Scorer.load(SMALL_MODEL, dtype="float32")


@pytest.fixture(scope="session")
def default_scorer():
    """The default model, in float32 so that it writes and scores alike on every processor."""
    return Scorer.load(dtype="float32")


@pytest.fixture(scope="session")
def llama_server(tmp_path_factory):
    """The base URL, with its `/v1`, of llama.cpp's server running the small model."""
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server on the PATH; conda-forge has it in the package llama.cpp")
    path = write_gguf(SMALL_MODEL, tmp_path_factory.mktemp("llama") / "small.gguf")
    with llama_serving(path, "--alias", "small") as url:
        yield url
    path.unlink()


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tiny_model().save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_scorer(tiny_folder):
    return Scorer.load(tiny_folder, dtype="float32")


@pytest.fixture(scope="session")
def tiny_probe(tiny_folder, tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("fitted") / "probe"
    calibrate(labelled_rows(64), tiny_folder, folder, dtype="float32")
    return folder


@pytest.fixture
def write_rows(tmp_path):
    def write(rows, name="rows.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def cli():
    """Runs the command in this process. An exception that would show a traceback fails the test."""
    return lambda *arguments, keys=None: CliRunner().invoke(main, map(str, arguments), keys, catch_exceptions=False)
