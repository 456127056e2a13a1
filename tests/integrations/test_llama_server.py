"""Against llama.cpp's own server."""

import os
import socket
import subprocess
from contextlib import suppress

import openai
import pytest

from featuregap_rag import Policy, Scorer
from featuregap_rag.integrations.server import create_app
from tests.support import COMMAND, PASSAGE, QUESTION, read_lines, serving, wait_until

ASKED = {"model": "small", "temperature": 0, "max_tokens": 24}
ASKED |= {"messages": [{"role": "user", "content": f"Context:\n{PASSAGE}\n\nQuestion: {QUESTION}"}]}
# llama.cpp's own field, which makes the model write a wrong year.
MISLED = {"extra_body": {"grammar": 'root ::= "The Curlew was built in 1432."'}}


def client_of(url):
    return openai.OpenAI(base_url=url, api_key="none", max_retries=0)


def streamed(client, **fields):
    chunks = list(client.chat.completions.create(**ASKED, **fields, stream=True))
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), chunks[-1].featuregap


def test_the_converted_model_writes_what_the_original_does(llama_server, scorer):
    theirs = client_of(llama_server).chat.completions.create(**ASKED).choices[0].message.content
    assert "1998" in theirs
    assert theirs == scorer.chat(ASKED["messages"], max_new_tokens=24).score.answer


def test_the_proxy_passes_its_right_answer_and_withholds_its_wrong_one(llama_server, scorer):
    with serving(create_app(scorer, upstream=llama_server, policy=Policy(abstain_message="No."))) as url:
        client = client_of(f"{url}/v1")
        assert [model.id for model in client.models.list()] == ["small"]
        whole, (text, score) = client.chat.completions.create(**ASKED), streamed(client)
        assert "1998" in text
        assert whole.choices[0].message.content == text
        assert score["uncertainty"] == pytest.approx(scorer.score(QUESTION, PASSAGE, text).uncertainty, abs=1e-3)
        assert streamed(client, **MISLED)[0] == "No."
        withheld = client.chat.completions.create(**ASKED, **MISLED, logprobs=True)
        assert withheld.choices[0].message.content == "No."
        assert "Curlew" not in withheld.to_json()
        with pytest.raises(openai.BadRequestError, match="context size"):
            client.chat.completions.create(model="small", messages=[{"role": "user", "content": "boat " * 5000}])


def test_its_log_probabilities_tell_a_right_answer_from_a_wrong_one(llama_server):
    create, scorer = client_of(llama_server).chat.completions.create, Scorer.from_logprobs()
    choices = [create(**ASKED, **fields, logprobs=True).choices[0] for fields in ({}, MISLED)]
    right, wrong = (scorer.score(QUESTION, PASSAGE, each.message.content, logprobs=each.logprobs) for each in choices)
    assert right.accepted
    assert wrong.status == "scored"
    assert not wrong.accepted
    plain = create(**ASKED).choices[0]
    assert "logprobs=True" in scorer.score(QUESTION, PASSAGE, plain.message.content, logprobs=plain.logprobs).detail


def test_the_command_guards_it_with_no_model(llama_server, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*COMMAND, "serve", "--model", "logprobs", "--upstream", llama_server, "--port", str(port), "--log", log]
    command += ["--guard", "--stream", "sentences", "--abstain-message", "No."]
    client = client_of(f"http://127.0.0.1:{port}/v1")

    def is_up():
        assert process.poll() is None
        with suppress(openai.APIConnectionError):
            return client.models.list()

    with subprocess.Popen(command, env=os.environ | {"FEATUREGAP_TOKEN": "none"}) as process:
        try:
            wait_until(is_up)
            assert "1998" in streamed(client)[0]
            assert streamed(client, **MISLED)[0] == "No."
        finally:
            process.terminate()
    assert [bool(row["logprobs"]) for row in read_lines(log)] == [True, True]
