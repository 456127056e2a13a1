"""Thinking and tool calls, on a tiny model that is told which tokens to choose."""

from datetime import datetime

import numpy as np
import pytest
import torch

from featuregap_rag import Scorer
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.runner import run_tasks
from featuregap_rag.engine.task import Task
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE
from tests.support import PASSAGE, QUESTION, RIGHT, tiny_model, tiny_tokenizer

TURNS = "<s>{% for each in messages %}<|turn|>{{ each.role }}\n{{ each.content }}<|done|>{% endfor %}"
PLAIN = TURNS + "<|turn|>assistant:"
OPEN = PLAIN + "<think>{{ '\\n' }}"
CHANNELS = TURNS + "{# <|end|> #}<|start|>assistant"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
TAGS = ["<think>", "</think>", "[THINK]", "[/THINK]", "<|start|>", "<|channel|>", "<|message|>", "<|channel>"]
TAGS += ["<channel|>", "[TOOL_CALLS]", "[ARGS]", "<|tool_call>", "<tool_call|>", '<|"|>', "<|constrain|>"]
THOUGHT = "The passage says 1998, so say that."
MESSAGES = DEFAULT_TEMPLATE.fill(QUESTION, PASSAGE).messages
PARAMETERS = {"type": "object", "properties": {"year": {"type": "string"}, "count": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": PARAMETERS}}]
CALL = {"name": "look_up", "arguments": {"year": "1998", "count": 3}}
ARGUMENTS = '{"year": "1998", "count": 3}'


class Scripted:
    """Writes `script` and ends its turn. After a closed block that it did not write, it writes `otherwise`."""

    def __init__(self, template, script, special=True, otherwise="", response_template=None):
        self.tokenizer = tokenizer = tiny_tokenizer()
        tokenizer.add_special_tokens({"eos_token": "<|done|>"})
        tokenizer.add_tokens(TAGS if special else [], special_tokens=True)
        tokenizer.chat_template, tokenizer.response_template = template, response_template
        self.module = tiny_model(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id)
        self._scripts, self.read = [self._ids(f"{each}<|done|>") for each in (script, otherwise)], ""
        self.module.register_forward_hook(self._prefer_the_script, with_kwargs=True)
        self.scorer = Scorer.load(self.module, tokenizer=tokenizer, cache_bytes=0)

    def _ids(self, text):  # in pieces that end at a ¦, as a model would write them
        return [token for piece in text.split("¦") for token in self.tokenizer.encode(piece, add_special_tokens=False)]

    def _prefer_the_script(self, _module, _args, inputs, output):
        ids = inputs["input_ids"][0].tolist()
        self._seen = [*self._seen, *ids] if len(ids) == 1 else ids
        self.read = self.tokenizer.decode(self._seen)
        self._prompt_length = (
            self._prompt_length if len(ids) == 1 else len(ids) if "logits_to_keep" in inputs else self._reply_start()
        )
        written, (script, otherwise) = self._seen[self._prompt_length :], self._scripts
        if written != script[: len(written)] or len(written) == len(script):
            script, written = (
                otherwise,
                next(otherwise[:at] for at in range(len(otherwise))[::-1] if _ends(written, otherwise[:at])),
            )
        output.logits[:, -1, script[len(written)]] = 50

    def _reply_start(self):
        script = self._scripts[0]
        return len(self._seen) - max(at for at in range(len(script)) if _ends(self._seen, script[:at]))


def _ends(tokens, ending):
    return tokens[len(tokens) - len(ending) :] == ending


def trace_of(model, answer=None):
    task = Task(DEFAULT_TEMPLATE.fill(QUESTION, PASSAGE), ("attention", "question"), answer)
    return next(found[0] for found in run_tasks(model, [task]) if found).trace


THINKERS = {
    "an open block": (OPEN, f"{THOUGHT}\n</think>\n\n¦"),
    "its own block": (PLAIN, f"<think>\n{THOUGHT}\n</think>\n\n¦"),
    "brackets": (PLAIN, f"[THINK]{THOUGHT}[/THINK]¦"),
    "a thought channel": (PLAIN, f"<|channel>thought¦\n{THOUGHT}\n<channel|>¦"),
    "channels": (CHANNELS, f"<|channel|>analysis<|message|>¦{THOUGHT}{FINAL}¦"),
}


@pytest.mark.parametrize("special", [True, False], ids=["special tokens", "text"])
@pytest.mark.parametrize("kind", THINKERS)
def test_thinking_is_not_the_answer_is_not_streamed_and_does_not_use_its_tokens(kind, special):
    template, thinking = THINKERS[kind]
    model = Scripted(template, thinking + RIGHT, special)
    *pieces, reply = model.scorer.stream_chat(MESSAGES, max_new_tokens=len(model._ids(RIGHT)))
    assert reply.score.answer == RIGHT
    assert "".join(pieces) == RIGHT
    assert reply.reasoning == THOUGHT
    assert reply.score.status == "scored"
    assert not reply.score.truncated
    assert reply.output_tokens == len(model._ids(thinking + RIGHT))


@pytest.mark.parametrize(
    ("template", "opening", "closing"),
    [(OPEN, "", "\n</think>\n\n"), (CHANNELS, "<|channel|>analysis<|message|>", FINAL)],
    ids=["an open block", "channels"],
)
@pytest.mark.parametrize("cause", ["its budget", "the window", "an end of turn"])
def test_thinking_that_is_cut_off_is_closed_and_the_model_answers(template, opening, closing, cause):
    thoughts = "".join(f"¦{number}," for number in range(2 if cause == "an end of turn" else 500))
    model = Scripted(template, opening + thoughts, otherwise=RIGHT)
    model.scorer._backend._model.window = 300
    reply = model.scorer.chat(MESSAGES, max_thinking_tokens=6 if cause == "its budget" else 1024)
    assert reply.score.answer == RIGHT
    assert model.read.endswith(reply.reasoning + closing + RIGHT)
    assert reply.reasoning.startswith("0,1,")
    assert (reply.reasoning == "0,1,2,") == (cause == "its budget")


@pytest.mark.parametrize(
    ("template", "before"),
    [(OPEN, "\n</think>\n\n¦"), (PLAIN + "{# </think> #}", "<think>\n¦\n</think>\n\n¦"), (CHANNELS, FINAL[25:])],
    ids=["an open block", "its own block", "channels"],
)
def test_a_reread_follows_a_closed_block_and_equals_the_same_pass_without_its_positions(template, before):
    model = Scripted(template, before + RIGHT)
    loaded = LanguageModel.load(model.module, model.tokenizer)
    written, reread = trace_of(loaded), trace_of(loaded, RIGHT)
    assert model.read.endswith(before.replace("¦", "") + RIGHT)
    assert written.spans == reread.spans
    torch.testing.assert_close(written.states, reread.states, atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(written.attention[..., [0, 2, 3]], reread.attention[..., [0, 2, 3]], atol=1e-4)


def test_a_model_that_could_think_and_does_not_is_reread_with_no_block():
    model = Scripted(PLAIN + "{# </think> #}", RIGHT)
    model.scorer.score(QUESTION, PASSAGE, RIGHT)
    assert model.read.endswith(f"assistant:{RIGHT}")


def test_a_stop_string_does_not_stop_thinking():
    score = Scripted(OPEN, f"{THOUGHT}</think>{RIGHT}").scorer.answer(QUESTION, PASSAGE, stop=[" 1998"])
    assert score.answer == "The Curlew was built in"


def test_an_answer_that_begins_like_a_tag_is_whole():
    *pieces, score = Scripted(PLAIN, "<thin ice> in 1998.", special=False).scorer.stream(QUESTION, PASSAGE)
    assert "".join(pieces) == score.answer == "<thin ice> in 1998."


CALLS = {
    "JSON": f'<tool_call>\n{{"name": "look_up", "arguments": {ARGUMENTS}}}\n</tool_call>',
    "Llama": f'{{"name": "look_up", "parameters": {ARGUMENTS}}}',
    "older Mistral": f'[TOOL_CALLS][{{"name": "look_up", "arguments": {ARGUMENTS}}}]',
    "Mistral": f"[TOOL_CALLS]look_up[ARGS]{ARGUMENTS}",
    "Qwen3.5": "<tool_call>\n<function=look_up>\n<parameter=year>\n1998\n</parameter>\n"
    "<parameter=count>\n3\n</parameter>\n</function>\n</tool_call>",
    "GLM": "<tool_call>look_up\n<arg_key>year</arg_key><arg_value>1998</arg_value>"
    "<arg_key>count</arg_key><arg_value>3</arg_value></tool_call>",
    "Gemma 4": '<|tool_call>call:look_up{count:3,year:<|"|>1998<|"|>}<tool_call|>',
    "gpt-oss": f"<|channel|>commentary to=functions.look_up <|constrain|>json<|message|>{ARGUMENTS}",
    "Python": "<function_calls>look_up(year='1998', count=3)</function_calls>",
}


@pytest.mark.parametrize("kind", CALLS)
def test_a_tool_call_is_parsed_and_is_not_text(kind):
    scorer = Scripted(PLAIN, f"<think>{THOUGHT}</think>¦{CALLS[kind]}").scorer
    *pieces, reply = scorer.stream_chat(MESSAGES, tools=TOOLS, max_new_tokens=200)
    assert reply.tool_calls == [CALL]
    assert pieces == []
    assert reply.score.answer == ""
    assert reply.score.status == "empty_answer"


@pytest.mark.parametrize("script", [f"{RIGHT}\n{CALLS['JSON']}", f"{CALLS['JSON']}\n{RIGHT}"], ids=["before", "after"])
def test_text_beside_a_call_is_streamed_and_scored(script):
    scorer = Scripted(PLAIN, script).scorer
    backend = scorer._backend
    backend._responder._info = backend.info.model_copy(update={"any_prompt": True})
    *pieces, reply = scorer.stream_chat(MESSAGES, tools=TOOLS, max_new_tokens=200)
    assert reply.tool_calls == [CALL]
    assert "".join(pieces) == reply.score.answer == RIGHT
    assert reply.score.status == "scored"


@pytest.mark.parametrize("text", [CALLS["JSON"].replace("look_up", "other"), CALLS["JSON"][:40], "It is [1] {a}."])
def test_what_is_no_call_to_a_given_tool_stays_text(text):
    *pieces, reply = Scripted(PLAIN, text).scorer.stream_chat(MESSAGES, tools=TOOLS, max_new_tokens=200)
    assert reply.tool_calls == []
    assert "".join(pieces) == reply.score.answer == text.strip()


def test_a_tokenizer_that_describes_its_markup_is_followed():
    call = {"open_pattern": r"<ask (?P<name>\w+)>", "close": "</ask>", "repeats": True, "content": "json"}
    call["transform"] = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
    described = {"start_anchor": "assistant:", "fields": {"tool_calls": call, "content": {"content": "text"}}}
    scorer = Scripted(PLAIN, f"One moment.<ask look_up>{ARGUMENTS}</ask>", response_template=described).scorer
    reply = scorer.chat(MESSAGES, tools=TOOLS)
    assert reply.tool_calls == [CALL]
    assert reply.score.answer == "One moment."


def test_a_template_that_states_the_date_scores_alike_on_any_day(monkeypatch):
    scorer = Scripted("{{ strftime_now('%d %b %Y') }}" + PLAIN, RIGHT).scorer
    today = scorer.score(QUESTION, PASSAGE, RIGHT)
    assert today.status == "scored"

    class Later(datetime):
        now = classmethod(lambda cls: cls(2041, 7, 19))

    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Later)
    assert scorer.score(QUESTION, PASSAGE, RIGHT).contributions == today.contributions


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no system turns') }}{% endif %}" + PLAIN,
        PLAIN.replace("in messages", "in messages if each.role != 'system'"),
        PLAIN.replace("{{ each.content }}", "{% for part in each.content %}{{ part.text }}{% endfor %}"),
    ],
    ids=["refuses it", "drops it", "wants parts"],
)
def test_a_system_turn_reaches_the_model(template):
    model = Scripted(template, RIGHT)
    assert model.scorer.chat([{"role": "system", "content": "Be brief."}, *MESSAGES]).score.answer == RIGHT
    assert "Be brief." in model.read


def test_a_template_that_rewrites_messages_costs_the_score_and_not_the_answer():
    score = Scripted(PLAIN.replace("each.content", "each.content | upper"), RIGHT).scorer.chat(MESSAGES).score
    assert score.answer == RIGHT
    assert score.status == "no_context"
    assert "rewrites" in score.detail
