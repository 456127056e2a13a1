"""Overhead on a random-weight model of Llama-3.1-8B's shape: `python -m benchmarks.gpu [TOKENIZER]`."""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from featuregap_rag import Scorer
from featuregap_rag.engine.model import LanguageModel
from featuregap_rag.engine.runner import run_tasks
from featuregap_rag.engine.task import Task
from featuregap_rag.probe.linear import Head
from featuregap_rag.probe.probe import Probe
from featuregap_rag.probe.store import SHIPPED, load_probe
from featuregap_rag.signals.reading import SIGNALS, mean_state_name, needs_of, read
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE

from . import plain, speed, store
from .timing import ANSWER, QUESTION, context_of

_SHAPE = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32}
_SHAPE |= {"num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072}
_ROUNDS = {500: 15, 4000: 11, 32000: 5}
_LAYER = mean_state_name(15)


def reading_of(model: LanguageModel, context: str) -> dict[str, np.ndarray]:
    sources = [*SIGNALS, _LAYER]
    task = Task(DEFAULT_TEMPLATE.fill(QUESTION, context), needs_of(sources, len(model.layers)), ANSWER)
    (result,) = (each for batch in run_tasks(model, [task]) for each in batch.values())
    assert result.trace is not None, result.detail
    return read(result.trace, sources)


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-360M-Instruct")
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(LlamaConfig(**_SHAPE), dtype=torch.bfloat16).eval()
    model.lm_head.weight.data[len(tokenizer) :] = 0  # so that it writes only tokens that this tokenizer has
    wrapped, found = LanguageModel.load(model, tokenizer), []
    for tokens in _ROUNDS:
        context = context_of(tokenizer, tokens)
        reading, messages = reading_of(wrapped, context), DEFAULT_TEMPLATE.fill(QUESTION, context).messages
        expected = plain.forward(model, tokenizer, messages, ANSWER, states=True)[15].numpy()
        error = np.linalg.norm(reading[_LAYER] - expected) / np.linalg.norm(expected)
        found.append({"work": "relative error", "tokens": tokens, "ratio": float(error)})
    # Only the cost matters here, so the probe reads every signal and weighs none.
    heads = {name: Head(name, value, np.ones_like(value), np.zeros_like(value)) for name, value in reading.items()}
    scorer = Scorer.load(model, Probe(load_probe(SHIPPED / "prior-auto-self").info, heads), tokenizer=tokenizer)
    found += [*speed.overhead(scorer, model, tokenizer, _ROUNDS), *speed.memory(scorer, model, tokenizer, (*_ROUNDS,))]
    store.save("speed_gpu", found)


if __name__ == "__main__":
    main()
