"""Tiny random-weight models, and rows about invented boats."""

import asyncio
import json
import random
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer
from tokenizers.processors import TemplateProcessing
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMAND = [sys.executable, "-m", "featuregap_rag.calibrate.cli"]
ROOT = Path(__file__).parents[1]

QUESTION = "When was the Curlew built?"
PASSAGE = "The Curlew was built in 1998 and carries 140 passengers."
DISTRACTOR = "Lost property is kept at the harbour office for 30 days."
RIGHT, WRONG = "The Curlew was built in 1998.", "The Curlew was built in Norway by Viking pirates in 1432."

_CHAT_TEMPLATE = (
    "<s>{% if tools %}<|turn|>tools\n{{ tools | tojson }}<|end|>{% endif %}"
    "{% for each in messages %}<|turn|>{{ each.role }}\n{{ each.content }}<|end|>{% endfor %}<|turn|>assistant\n"
)
_BOATS = ["Curlew", "Avocet", "Dunlin", "Plover", "Gannet", "Petrel", "Fulmar", "Shearwater"]
_PORTS = ["Kettle Quay", "Heron Island", "Rope Wharf", "Salt Point", "Eel Bay", "Gull Rock"]


def labelled_rows(count, seed=0, noise=0.1):
    """Given answers, wrong when their year is not the context's; a share `noise` of the labels is flipped."""
    chance, rows = random.Random(seed), []
    for index in range(count):
        boat, year = f"{chance.choice(_BOATS)} {chance.randrange(2, 99)}", chance.randrange(1900, 2020)
        is_right = chance.random() < 0.6
        asides = [f"A pier stands at {port}." for port in chance.sample(_PORTS, chance.randrange(1, 5))]
        rows.append(
            {
                "id": f"row-{seed}-{index}",
                "question": f"When was the {boat} built?",
                "context": [f"The {boat} was built in {year}.", " ".join(asides)],
                "answer": f"It was built in {year if is_right else year - chance.randrange(1, 90)}.",
                "correct": is_right != (chance.random() < noise),
            }
        )
    return rows


def tiny_tokenizer(chat=True):
    trained = ByteLevelBPETokenizer()
    texts = [json.dumps(row) for row in labelled_rows(50)]
    trained.train_from_iterator(texts, 480, show_progress=False, special_tokens=["<s>", "<|end|>", "<|turn|>"])
    trained._tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer, bos_token="<s>", eos_token="<|end|>")
    tokenizer.chat_template = _CHAT_TEMPLATE if chat else None
    return tokenizer


def tiny_model(kind="llama", seed=0, attention="sdpa", **settings):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 4, "max_position_embeddings": 1024}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    tokens = {"vocab_size": len(tiny_tokenizer()), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(kind, **(sizes | tokens | {"initializer_range": 0.2} | settings))
    return AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


def read_lines(source):
    text = source if isinstance(source, str) else source.read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]


def error_line(result):
    """The one line with which a command refused."""
    assert result.exit_code == 1
    assert not result.stdout
    (line,) = [line for line in result.stderr.splitlines() if not line.endswith(" s left")]
    return line


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


@contextmanager
def serving(app):
    """Runs an ASGI app on a free loopback port, and gives its URL."""
    import uvicorn

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def counting_passes(scorer):
    """Gives a list with the shape (rows, tokens) of each forward pass."""
    shapes = []
    embeddings = scorer._backend._model.module.get_input_embeddings()
    with embeddings.register_forward_hook(lambda _module, inputs, _output: shapes.append(tuple(inputs[0].shape))):
        yield shapes


def tokens_in(shapes):
    return sum(rows * tokens for rows, tokens in shapes)


def wait_until_idle(scorer):
    """Until it has read all that it was given, ahead or not."""
    wait_until(lambda: scorer._backend._worker._thread is None)


class _Hold:
    def __init__(self):
        self._reached, self._released = threading.Event(), threading.Event()
        self.release = self._released.set

    def __call__(self, *_):
        self._reached.set()
        assert self._released.wait(60)

    def wait(self):
        assert self._reached.wait(60)

    async def release_after(self, calls):
        """Their results. They arrive while the pass is held."""
        calls = asyncio.ensure_future(calls)
        await asyncio.sleep(0)
        self.wait()
        self.release()
        return await calls


@contextmanager
def held_at_first_pass(scorer):
    with scorer._backend._model.layers[0].register_forward_pre_hook(hold := _Hold()):
        yield hold


def prompt_passes(shapes):
    return sum(tokens > 1 for _, tokens in shapes)


def assert_clearly(score, accepted):
    """A verdict that rounding could not turn."""
    assert score.status == "scored"
    assert score.accepted == accepted, score
    assert abs(score.uncertainty - score.threshold) > 0.05, score
