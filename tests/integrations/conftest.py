import asyncio

import pytest
from llama_index.core import Settings

from featuregap_rag import Scorer
from featuregap_rag.backends.local import LocalBackend
from tests.integrations.literal import Literal
from tests.integrations.llama_parts import Hosted
from tests.support import tiny_model, tiny_tokenizer


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture(scope="session")
def broken_scorer():
    model = tiny_model()
    model.model.layers[0].register_forward_pre_hook(lambda *_: 1 / 0)
    return Scorer.load(model, tokenizer=tiny_tokenizer())


@pytest.fixture(autouse=True)
def _no_model_work_on_an_event_loop(monkeypatch):
    """Makes every async test check that its adapter leaves the loop free."""
    blocked, run, stream = [], LocalBackend.run, LocalBackend.stream

    def note():
        if asyncio._get_running_loop():
            blocked.append(True)

    def noting_run(self, requests):
        note()
        return run(self, requests)

    def noting_stream(self, request):
        for event in stream(self, request):
            note()
            yield event

    monkeypatch.setattr(LocalBackend, "run", noting_run)
    monkeypatch.setattr(LocalBackend, "stream", noting_stream)
    yield
    assert not blocked


@pytest.fixture
def takes_any_prompt(monkeypatch):
    """Sets whether a local scorer's probe holds under an app's own prompt."""

    def set_for(scorer, any_prompt):
        info = scorer.info.model_copy(update={"any_prompt": any_prompt})
        for holder in (scorer._backend, scorer._backend._responder):
            monkeypatch.setattr(holder, "_info", info)

    return set_for


@pytest.fixture
def backend():
    return Literal()


@pytest.fixture
def literal(backend):
    """A scorer with no model."""
    return Scorer(backend)


@pytest.fixture(autouse=True)
def _no_default_llm(monkeypatch):
    """LlamaIndex's default would be OpenAI. Its synthesizers read `Settings` for a tokenizer, but need no LLM."""
    monkeypatch.setattr(Settings, "_llm", Hosted(reply=lambda _: pytest.fail("the default LLM was called")))
