"""Interleaved timings, peak memory, and contexts of a given length."""

import ctypes
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], Any]

QUESTION = "Which boat left the quay on day 3, and in what wind?"
ANSWER = "Boat 21 left the quay on day 3, in a wind of 39 knots."


def context_of(tokenizer: Any, tokens: int, seed: int = 0) -> str:
    sentences = (
        f"On day {day} boat {day * 7 % 23} left the quay in a wind of {day * 13 % 41} knots with many passengers."
        for day in range(seed * 1000, seed * 1000 + tokens // 16)
    )
    return tokenizer.decode(
        tokenizer(" ".join(sentences), add_special_tokens=False, verbose=False)["input_ids"][:tokens]
    )


def compare(ours: Callable[[], float], baseline: Callable[[], float], rounds: int) -> dict[str, float]:
    """Return the summary of two sides that time themselves. Each goes first in turn, in case the clock drifts."""
    pairs = []
    for index in range(rounds):
        taken = {work: work() for work in ((baseline, ours) if index % 2 else (ours, baseline))}
        pairs.append((taken[ours], taken[baseline]))
    return summary(pairs)


def summary(pairs: Sequence[tuple[float, ...]]) -> dict[str, float]:
    """Return the medians of ours, the baseline and their ratio."""
    ratios = [ours / baseline for ours, baseline in pairs]
    medians = map(statistics.median, [*zip(*pairs, strict=True), ratios])
    spread = {"rounds": len(pairs), "least": min(ratios), "most": max(ratios)}
    return dict(zip(("ours", "baseline", "ratio"), medians, strict=True)) | spread


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """Run the work on a thread that ends, as the scorer's does. Two threads with OpenMP teams slow each other."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_megabytes(work: Work) -> float:
    """Return the work's peak memory with the weights: of the GPU if there is one, or else of this Linux process."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        work()
        return torch.cuda.max_memory_allocated() / 1e6
    libc = ctypes.CDLL(None)
    libc.mallopt(-3, 2**17)  # a fixed threshold for mmap, so that freed tensors go back to the system at once
    libc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    work()
    return megabytes("VmHWM")


def megabytes(field: str) -> float:
    """Return a figure of this process's memory, by the kernel's name for it."""
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6
