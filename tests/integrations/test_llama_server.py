"""Against llama.cpp's own server."""

from openai import OpenAI

from tests.support import PASSAGE, QUESTION


def test_the_converted_model_writes_what_the_original_does(llama_server, scorer):
    messages = [{"role": "user", "content": f"{PASSAGE}\n\n{QUESTION}"}]
    theirs = OpenAI(base_url=llama_server, api_key="none").chat.completions.create(
        model="small", messages=messages, temperature=0, max_tokens=12
    )
    assert "1998" in theirs.choices[0].message.content
    assert theirs.choices[0].message.content == scorer.chat(messages, max_new_tokens=12).score.answer
