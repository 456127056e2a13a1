"""Exactness and time on a random-weight model of Llama-3.1-8B's shape: `python -m benchmarks.cost.gpu [TOKENIZER]`.

It rereads with a random checker, writes, and takes a training step. It fails if any of them is inexact.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from featuregap_rag import Scorer
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.task import Task
from featuregap_rag.probe.checker import Checker
from featuregap_rag.probe.linear import Head
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.probe.verdict import VERDICTS
from featuregap_rag.signals.reading import SIGNALS, Reading, mean_state_name
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE

from .. import store
from ..models import MEDIUM
from . import checker, plain
from .speed import Bench, Result, Rounds
from .timing import ANSWER, QUESTION, context_of, summary

_SHAPE = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}
_ROUNDS = {500: 15, 4000: 11, 32000: 5}
_CACHE_BYTES = 2**33
# On a narrow model of 32 layers, rounding to bfloat16 gives the checker an error of 0.07, and a missing adapter 5.8.
_LARGEST_ERROR = {torch.float32: 1e-3, torch.bfloat16: 0.2}


def random_model(shape: Mapping[str, int], tokenizer: Any, device: str, dtype: torch.dtype) -> Any:
    """Return a Llama with random weights, which writes only tokens that the tokenizer has."""
    torch.manual_seed(0)
    with torch.device(device):
        module = AutoModelForCausalLM.from_config(LlamaConfig(**shape), dtype=dtype).eval()
    module.lm_head.weight.data[len(tokenizer) :] = 0
    return module


def own_reading(model: LanguageModel, context: str) -> Reading:
    """Return every signal of the model's own pass over the answer, with the mean state of its middle layer."""
    sources = (*SIGNALS, mean_state_name(_middle_layer(model)))
    reading = checker.reading_of(model, Task(DEFAULT_TEMPLATE.fill(QUESTION, context), sources, ANSWER))
    return {name: value for name, value in reading.items() if name in sources}  # without the exact checks


def state_error(model: LanguageModel, context: str) -> float:
    """Return the relative error of the answer's mean state, against a plain Transformers pass."""
    layer = _middle_layer(model)
    messages = DEFAULT_TEMPLATE.fill(QUESTION, context).messages
    expected = plain.forward(model.module, model.encoder.tokenizer, messages, ANSWER, states=True)[layer].numpy()
    found = own_reading(model, context)[mean_state_name(layer)]
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def probe_for_timing(reading: Reading, random_checker: Checker) -> Probe:
    """Return a probe that reads every signal of the model's own answers, and gives other answers to the checker."""
    other = load_probe(SHIPPED / "prior-auto-other")
    other = replace(other, heads={name: other.heads[name] for name in VERDICTS}, claims=random_checker)
    heads = {name: Head(name, value, np.ones_like(value), np.zeros_like(value)) for name, value in reading.items()}
    return Probe(load_probe(SHIPPED / "prior-auto-self").info, heads, companion=other)


def measure(module: Any, tokenizer: Any, rounds: Rounds) -> Iterator[Result]:
    """Yield the errors at each length of context, and then the times and the memory."""
    model = LanguageModel.load(module, tokenizer)
    network = checker.random_network(model)
    for tokens in rounds:
        context = context_of(tokenizer, tokens)
        yield {"work": "states", "tokens": tokens, "error": state_error(model, context)}
        yield {"work": "checker", "tokens": tokens, "error": checker.reread_error(model, network, context)}

    shortest = min(rounds)
    context = context_of(tokenizer, shortest)
    probe = probe_for_timing(own_reading(model, context), network.frozen())
    del network  # its adapter would count towards the peak memory
    uncached = Bench(Scorer.load(module, probe, tokenizer=tokenizer, cache_bytes=0))
    yield from uncached.memory(tuple(rounds))
    yield uncached.streams(3)

    bench = Bench(Scorer.load(module, probe, tokenizer=tokenizer, cache_bytes=_CACHE_BYTES))
    time_plain_pass = bench.plain_pass(module)
    yield from bench.rereads({"cold reread": time_plain_pass}, rounds)
    yield bench.after_a_stream(1)
    yield from bench.answers(rounds)

    step = checker.training_step(model, context)
    timed = summary([(step.seconds, time_plain_pass(context))])
    yield {"work": "training step", "tokens": shortest, "error": step.error} | timed


def inexact(rows: list[Result], dtype: torch.dtype) -> list[Result]:
    """Return the rows whose error is not a number, or is too large to be rounding in this precision."""
    return [row for row in rows if not row.get("error", 0) <= _LARGEST_ERROR[dtype]]


def _middle_layer(model: LanguageModel) -> int:
    return len(model.layers) // 2 - 1


def main(tokenizer_name: str = MEDIUM) -> None:
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)
    module = random_model(_SHAPE, tokenizer, "cuda", torch.bfloat16)
    rows = []
    for row in measure(module, tokenizer, _ROUNDS):
        print(row, flush=True)
        rows.append(row)
    store.save("speed_gpu", rows)
    failed = inexact(rows, module.dtype)
    if failed:
        sys.exit(f"inexact: {failed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
