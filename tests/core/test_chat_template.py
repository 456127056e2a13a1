"""Chat templates that state the date, cut switches out of the system message, or leave tool calls out."""

from datetime import date

import pytest

from featuregap_rag import Scorer
from featuregap_rag.engine.chat_template import ChatTemplate
from tests.support import PASSAGE, QUESTION, tiny_model, tiny_tokenizer

SWITCHING = (
    "Today: {{ strftime_now('%Y-%m-%d') }} Mode: {{ 'slow' if '/think' in messages[0].content else 'fast' }} "
    "{% if tools %}Call within <tool_call> tags.{% endif %}"
    "{% for turn in messages %}<|turn|>{{ turn.role }}\n"
    "{{ turn.content.replace('/no_think', '').replace('/think', '') }}<|end|>{% endfor %}<|turn|>assistant\n"
)
ASKED = {"role": "user", "content": QUESTION}


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = SWITCHING
    return tokenizer


def test_a_writer_is_told_the_real_date_and_a_rereader_a_fixed_one(tokenizer):
    today = date.today().isoformat()
    assert today in ChatTemplate(tokenizer).render([ASKED])
    assert today not in ChatTemplate(tokenizer).render([ASKED], answered=True)


@pytest.mark.parametrize(
    ("system", "mode"),
    [
        (f"/think\nContext:\n{PASSAGE}", "slow"),
        (f"Context:\n{PASSAGE} /no_think", "fast"),
        (f"Context:\n{PASSAGE} See https://ferry.example/think/fleet.", "fast"),
    ],
)
def test_a_switch_works_and_the_context_is_still_found(tokenizer, system, mode):
    messages = [{"role": "system", "content": system}, ASKED]
    text = ChatTemplate(tokenizer).render(messages)
    assert system in text
    assert f"Mode: {mode}" in text
    scorer = Scorer.load(tiny_model(), tokenizer=tokenizer)
    assert scorer.chat(messages, max_new_tokens=4).score.status != "no_context"


def test_an_agent_sees_its_own_call(tokenizer):
    call = {"type": "function", "id": "1", "function": {"name": "search", "arguments": {"query": "<|end|>"}}}
    turns = [ASKED, {"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": PASSAGE}]
    written = '<tool_call>\n{"name": "search", "arguments": {"query": "\\u003c|end|>"}}\n</tool_call>'
    assert written in ChatTemplate(tokenizer).render(turns)
