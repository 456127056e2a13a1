"""llama.cpp's prompt processing, on random weights of a model's shape, with our threads and precision."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gguf import GGMLQuantizationType, GGUFWriter, quantize

from featuregap_rag.engine.int8 import INT8
from featuregap_rag.engine.model import LanguageModel

_TYPES = {
    INT8: GGMLQuantizationType.Q8_0,
    str(torch.bfloat16): GGMLQuantizationType.BF16,
    str(torch.float16): GGMLQuantizationType.F16,
    str(torch.float32): GGMLQuantizationType.F32,
}


@contextmanager
def of_the_same_shape(model: LanguageModel, depth: int) -> Iterator[Callable[[int], float]]:
    """Yield a function that times so many tokens through `depth` layers, with or without flash attention."""

    def prompt_seconds(tokens: int) -> float:
        settings = ["-p", f"8,{tokens}", "-n", 0, "-r", 1, "-fa", "0,1", "-t", torch.get_num_threads(), "--no-warmup"]
        command = ["llama-bench", "-m", path, "-o", "json", *settings]  # the short prompt warms it up
        runs = json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)
        return min(run["avg_ns"] for run in runs if run["n_prompt"] == tokens) / 1e9

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        _write_model(path, model.config, depth, _TYPES[model.precision])
        yield prompt_seconds


def _write_model(path: Path, config: Any, depth: int, kind: GGMLQuantizationType) -> None:
    writer = GGUFWriter(path, "llama")
    writer.add_block_count(depth)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")

    rng = np.random.default_rng(0)
    for name, shape in _shapes(config, depth).items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            weights = 0.02 * rng.standard_normal(shape, np.float32)
            writer.add_tensor(f"{name}.weight", quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _shapes(config: Any, depth: int) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor, by llama.cpp's names."""
    width = config.hidden_size
    key_width = width // config.num_attention_heads * config.num_key_value_heads
    of_layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (key_width, width),
        "attn_v": (key_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
        "ffn_gate": (config.intermediate_size, width),
        "ffn_up": (config.intermediate_size, width),
        "ffn_down": (width, config.intermediate_size),
    }
    shapes = {f"blk.{layer}.{name}": shape for layer in range(depth) for name, shape in of_layer.items()}
    return {"token_embd": (config.vocab_size, width), "output_norm": (width,), **shapes}
