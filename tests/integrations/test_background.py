"""Scoring in the background, and of a sample."""

import subprocess
import sys
import threading
import uuid

import pytest
from llama_index.core.chat_engine import ContextChatEngine

from featuregap_rag import FeatureGapError, Policy
from featuregap_rag.integrations import background, langchain, llama_index
from tests.integrations import llama_parts
from tests.integrations.langchain_parts import rag
from tests.integrations.shapes import FORMS, NOTES, ask_chat, ask_engine, call, saying
from tests.support import PASSAGE, QUESTION, ROOT, WRONG, read_lines

CHAIN = rag(NOTES, saying(WRONG))


@pytest.fixture
def gate(backend, monkeypatch):
    """No answer is scored until it is set."""
    gate, run = threading.Event(), backend.run
    monkeypatch.setattr(backend, "run", lambda requests: gate.wait(10) and run(requests))
    yield gate
    gate.set()


@pytest.mark.parametrize(("form", "choice"), [*((form, True) for form in FORMS), ("stream", None), ("astream", None)])
def test_the_callback_returns_before_the_score(form, choice, literal, gate, log):
    callback = langchain.FeatureGapCallback(literal, log=log, background=choice)
    call(CHAIN.with_config(callbacks=[callback]), form, QUESTION)
    assert read_lines(log) == []
    gate.set()
    callback.flush()
    (row,) = read_lines(log)
    assert callback.get_score(row["score"]["run_id"]).uncertainty == row["score"]["uncertainty"] == 0.9


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["query", "chat"])
def test_an_engine_returns_before_the_score_and_get_score_waits(kind, form, literal, gate, log):
    llm, options = llama_parts.Hosted(reply=lambda _: WRONG), {"scorer": literal, "log": log, "background": True}
    if kind == "query":
        inner = llama_parts.engine(PASSAGE, llm=llm, streaming="stream" in form)
        seen = ask_engine(llama_index.FeatureGapQueryEngine(inner, **options), form)
    else:
        inner = ContextChatEngine.from_defaults(llama_parts.Fixed(PASSAGE), llm=llm)
        seen = ask_chat(llama_index.FeatureGapChatEngine(inner, **options), form)
    assert (seen.text, read_lines(log)) == (WRONG, [])
    gate.set()
    assert llama_index.get_score(seen.result).uncertainty == 0.9
    assert len(read_lines(log)) == 1


def test_a_full_queue_drops_and_counts(literal, gate, log, monkeypatch, caplog):
    monkeypatch.setattr(background, "MOST_WAITING", 2)
    callback, run = langchain.FeatureGapCallback(literal, log=log, background=True), uuid.uuid4()
    for _ in range(5):
        CHAIN.invoke(QUESTION, {"callbacks": [callback], "run_id": run})
    gate.set()
    callback.flush()
    assert (len(read_lines(log)), callback.dropped) == (2, 3)
    assert "queue was full" in callback.get_score(run).detail
    assert "gone unscored" in caplog.text


def test_a_sample_costs_nothing_for_the_rest(literal, backend, log, monkeypatch):
    monkeypatch.setattr("featuregap_rag.integrations.draft._chance.random", iter([0.1, 0.3, 0.9, 0.2]).__next__)
    callback, runs = langchain.FeatureGapCallback(literal, log=log, sample=0.25), [uuid.uuid4() for _ in range(4)]
    for run in runs:
        CHAIN.invoke(QUESTION, {"callbacks": [callback], "run_id": run})
    assert [callback.get_score(run).status == "scored" for run in runs] == [True, False, False, True]
    assert len(read_lines(log)) == len(backend.aheads) == len(backend.rereads) == 2


@pytest.mark.parametrize("options", [{"background": True}, {"sample": 0.5}])
def test_a_guard_takes_neither(options, literal):
    with pytest.raises(FeatureGapError, match="every answer"):
        llama_index.FeatureGapQueryEngine(llama_parts.engine(PASSAGE), scorer=literal, policy=Policy(), **options)


def test_the_queue_is_flushed_at_exit(log):
    program = f"""
import time
from langchain_core.language_models import FakeListChatModel
from featuregap_rag import Scorer
from featuregap_rag.integrations.langchain import FeatureGapCallback
from tests.integrations.literal import Literal

class Slow(Literal):
    def run(self, requests):
        time.sleep(0.2)
        return super().run(requests)

config = {{"callbacks": [FeatureGapCallback(Scorer(Slow()), log={str(log)!r}, background=True)]}}
for _ in range(8):
    FakeListChatModel(responses=["In 1998."]).invoke("Context: In 1998.\\n\\nQuestion: When?", config)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
    assert [row["score"]["status"] for row in read_lines(log)] == ["scored"] * 8
