"""llama.cpp's prompt processing on a SmolLM2 checkpoint, with our threads and precision."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from featuregap_rag.engine.model import LanguageModel
from tests.gguf import write_gguf

_TYPES = {torch.bfloat16: "BF16", torch.float16: "F16", torch.float32: "F32"}


@contextmanager
def converted(model: LanguageModel) -> Iterator[Callable[[int], float]]:
    """Yield a function that times a prompt of so many tokens, with flash attention or without, whichever is faster."""

    def prompt_seconds(tokens: int) -> float:
        settings = ["-p", f"8,{tokens}", "-n", 0, "-r", 1, "-fa", "0,1", "-t", torch.get_num_threads(), "--no-warmup"]
        runs = json.loads(_run("llama-bench", "-m", path, "-o", "json", *settings))  # the short prompt warms it up
        return min(run["avg_ns"] for run in runs if run["n_prompt"] == tokens) / 1e9

    with tempfile.TemporaryDirectory() as folder:
        wide = write_gguf(model.name, Path(folder, "wide.gguf"), torch.float32)
        path = Path(folder, "model.gguf")
        _run("llama-quantize", wide, path, _TYPES[model.module.dtype])
        yield prompt_seconds


def _run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", check=True).stdout
