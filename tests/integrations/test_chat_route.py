"""OpenAI's routes when the scorer's own model writes."""

import json

import openai
import pytest

from featuregap_rag import Policy, Scorer
from featuregap_rag.backends.protocol import Reply
from featuregap_rag.integrations.server import create_app
from tests.integrations.server_parts import CALL, MESSAGES, YearBackend
from tests.support import PASSAGE, QUESTION, serving

ASKED = {"model": "any", "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 6}
ASKED |= {"extra_body": {"documents": [PASSAGE]}}


def client_of(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)


@pytest.fixture(scope="module")
def client(tiny_scorer):
    with serving(create_app(tiny_scorer)) as url:
        yield client_of(url)


def test_the_answer_and_its_score_come_from_one_pass(client, tiny_scorer):
    expected = tiny_scorer.answer(QUESTION, PASSAGE, max_new_tokens=6)

    reply = client.chat.completions.create(**ASKED)
    assert reply.choices[0].message.content == expected.answer
    assert reply.choices[0].finish_reason == "length"
    assert reply.featuregap["mode"] == "same_pass"
    assert reply.featuregap["uncertainty"] == pytest.approx(expected.uncertainty, abs=1e-4)
    assert reply.usage.completion_tokens == 6
    assert [model.id for model in client.models.list()] == [reply.model]


def test_a_stream_of_two_choices_is_the_whole_reply_in_pieces(client):
    asked = ASKED | {"n": 2, "temperature": 1.0, "seed": 3}
    whole = [choice.message.content for choice in client.chat.completions.create(**asked).choices]
    *chunks, counts = client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    parts = [chunk.choices[0] for chunk in chunks]
    assert ["".join(each.delta.content or "" for each in parts if each.index == at).strip() for at in (0, 1)] == whole
    assert whole[0] != whole[1]
    assert [each.featuregap["answer"] for each in parts if each.finish_reason] == whole
    assert counts.usage.completion_tokens == 12


def test_an_apps_own_prompt_is_scored(client):
    assert client.chat.completions.create(model="any", messages=MESSAGES, max_tokens=6).featuregap["status"] == "scored"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"extra_body": {"documents": [PASSAGE * 200]}}, "window"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]}, "text"),
    ],
)
def test_what_the_model_cannot_do_is_refused_by_name(client, stream, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.chat.completions.create(**ASKED | fields, stream=stream)


def test_the_guard_withholds_the_models_answer(tiny_scorer):
    with serving(create_app(tiny_scorer, policy=Policy(threshold=0, abstain_message="No."))) as url:
        chunks = client_of(url).chat.completions.create(**ASKED, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "No."


def test_tool_calls_are_translated_both_ways():
    class Caller(YearBackend):
        def reply(self, request):
            score = self.info.probes["self"].unscored("empty_answer", "no text", "same_pass")
            return Reply(score=score, tool_calls=[{"name": "search", "arguments": {"query": "Curlew"}}])

    turns = [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": "None."},
    ]
    asked = {
        "model": "any",
        "messages": ASKED["messages"] + turns,
        "tools": [{"type": "function", "function": {"name": "search"}}],
    }
    with serving(create_app(Scorer(backend := Caller()), policy=Policy())) as url:
        (choice,) = client_of(url).chat.completions.create(**asked).choices
    assert choice.finish_reason == "tool_calls"
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"query": "Curlew"}
    assert backend.requests[0].messages[1].tool_calls[0]["function"]["arguments"] == {}
