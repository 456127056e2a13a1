"""A guard hides its drafts from users, and not from tracers."""

from functools import reduce
from operator import add

import pytest
from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from featuregap_rag import FeatureGapError, Policy
from featuregap_rag.integrations import langchain
from featuregap_rag.integrations.langchain import hiding
from tests.integrations.langchain_parts import PROMPT
from tests.integrations.shapes import FORMS, NOTES, THREAD, agent, call, graph_around, saying, scripted, searching
from tests.support import QUESTION, RIGHT, WRONG

ASKED = {"messages": [("user", QUESTION)]}


class Typist(BaseCallbackHandler):
    """Passes tokens on to a user, and counts usage."""

    def __init__(self):
        self.tokens, self.usage = [], []

    def on_llm_new_token(self, token, *, chunk=None, **_):
        self.tokens.append((token, chunk))

    def on_llm_end(self, response, **_):
        self.usage.append(response.generations[0][0].message.usage_metadata["total_tokens"])


class AsyncTypist(AsyncCallbackHandler, Typist):
    async def on_llm_new_token(self, token, **run):
        Typist.on_llm_new_token(self, token, **run)

    async def on_llm_end(self, response, **run):
        Typist.on_llm_end(self, response, **run)


def model_runs(run):
    own = [run] if run.run_type in ("llm", "chat_model") else []
    return own + [inner for child in run.child_runs for inner in model_runs(child)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("calls", [1, 2], ids=["guard", "middleware"])
def test_a_tracer_sees_every_call_and_no_token_handler_a_draft(calls, form, literal):
    app = agent(scripted(searching(), WRONG), {"scorer": literal})
    if calls == 1:
        app = graph_around(langchain.guard(PROMPT | saying(WRONG), scorer=literal, retriever=NOTES))
    tracer, typists = RunCollectorCallbackHandler(), [Typist(), AsyncTypist()]
    events = call(app.with_config(callbacks=[tracer, *typists]), form, ASKED, stream_mode="messages")
    (root,) = tracer.traced_runs
    runs = model_runs(root)
    assert len(runs) == calls
    assert all(run.end_time >= run.start_time for run in runs)
    assert WRONG in repr(runs[-1].outputs)
    assert [typist.usage[-1] for typist in typists] == [5, 5]
    assert all(typist.tokens for typist in typists) == ("stream" in form)
    assert "Viking" not in repr([events, [typist.tokens for typist in typists], list(app.get_state_history(THREAD))])


def test_a_private_name_that_is_gone_is_an_error(literal, monkeypatch):
    monkeypatch.setattr("langgraph._internal._constants.CONFIG_KEY_STREAM", "__pregel_renamed")
    hiding.check_private_names.cache_clear()
    with pytest.raises(FeatureGapError, match="CONFIG_KEY_STREAM"):
        langchain.guard(PROMPT | saying(WRONG), scorer=literal)
    with pytest.raises(FeatureGapError, match="could reach the user"):
        langchain.FeatureGapMiddleware(literal)


@pytest.mark.parametrize("form", ["stream", "astream"])
def test_a_stream_by_sentences_keeps_citations_and_signed_thinking_in_their_places(form, literal):
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "abc"},
        {"type": "text", "text": "Checking 24 files.", "phase": "commentary"},
        {"type": "text", "text": RIGHT, "citations": [{"cited_text": "1998"}]},
        {"type": "text", "text": " It carries 140 passengers. It is a boat."},
    ]
    expected = [block | {"index": index} for index, block in enumerate(blocks)]
    options = {"scorer": literal, "policy": Policy(stream="sentences")}
    chunks = call(langchain.guard(PROMPT | saying(AIMessage(blocks)), retriever=NOTES, **options), form, QUESTION)
    events = call(agent(scripted(searching(), AIMessage(blocks)), options), form, ASKED, stream_mode="messages")
    for stream in (chunks, [message for message, _ in events if message.type == "AIMessageChunk"]):
        assert stream[0].text == RIGHT
        assert "Hm." not in repr(stream[:-1])
        assert reduce(add, stream).content == expected
