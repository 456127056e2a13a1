"""Overhead on a random-weight model of Llama-3.1-8B's shape: `python -m benchmarks.cost.gpu [TOKENIZER]`."""

import sys
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from featuregap_rag import Scorer
from featuregap_rag.backends.reading import read_tasks
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.task import Task
from featuregap_rag.probe.linear import Head
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.signals.reading import SIGNALS, mean_state_name
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from .. import store
from . import plain, speed
from .timing import ANSWER, QUESTION, context_of

_SHAPE = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32}
_SHAPE |= {"num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072}
_ROUNDS = {500: 15, 4000: 11, 32000: 5}


def reading_of(model: LanguageModel, context: str, layer: int) -> dict[str, np.ndarray]:
    task = Task(DEFAULT_TEMPLATE.fill(QUESTION, context), (*SIGNALS, mean_state_name(layer)), ANSWER)
    (result,) = (result for batch in read_tasks(model, [task]) for result in batch.values())
    assert result.status == "scored", result.detail
    return result.reading


def measure(model: Any, tokenizer: Any, rounds: speed.Rounds, layer: int) -> list[speed.Result]:
    wrapped = LanguageModel.load(model, tokenizer)
    found = []
    for tokens in rounds:
        context = context_of(tokenizer, tokens)
        reading = reading_of(wrapped, context, layer)
        messages = DEFAULT_TEMPLATE.fill(QUESTION, context).messages
        expected = plain.forward(model, tokenizer, messages, ANSWER, states=True)[layer].numpy()
        error = np.linalg.norm(reading[mean_state_name(layer)] - expected) / np.linalg.norm(expected)
        found.append({"work": "relative error", "tokens": tokens, "ratio": float(error)})
    # Only the cost matters here, so the probe reads every signal and weighs none.
    heads = {name: Head(name, value, np.ones_like(value), np.zeros_like(value)) for name, value in reading.items()}
    info = load_probe(SHIPPED / "prior-auto-self").info
    load = partial(Scorer.load, model, Probe(info, heads), tokenizer=tokenizer)
    bench, uncached = (speed.Bench(load(cache_bytes=size)) for size in (2**33, 0))
    found += uncached.memory(tuple(rounds))
    found += [*bench.rereads(model, rounds), bench.after_a_stream(1), *bench.answers(rounds), uncached.streams(3)]
    return found


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-360M-Instruct")
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(LlamaConfig(**_SHAPE), dtype=torch.bfloat16).eval()
    model.lm_head.weight.data[len(tokenizer) :] = 0  # so that it writes only tokens that this tokenizer has
    store.save("speed_gpu", measure(model, tokenizer, _ROUNDS, layer=15))


if __name__ == "__main__":
    main()
