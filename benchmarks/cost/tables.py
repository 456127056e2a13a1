"""The tables on time and memory."""

from collections.abc import Iterator

from ..estimates import Line
from ..store import as_rows, load

#: What was measured, and its baseline.
_WORK = {
    "cold reread": ("A cold reread", "a plain Transformers pass"),
    "encoder": ("A cold reread", "an encoder of ModernBERT-base's shape"),
    "llama.cpp": ("A cold reread", "llama.cpp on the same layers"),
    "after a stream": ("The wait after a stream of 80 tokens in 3 s", "a cold reread"),
    "second answer": ("A second answer on a context just read", "a cold reread"),
    "answer": ("Writing and scoring an answer", "`generate` with the same kernels"),
    "peak memory": ("Its peak memory, with no cache", "`generate` with the same kernels"),
    "eight streams": ("Eight streams at once", "one after another"),
    "behind a long one": ("A reread behind one of 4,000 tokens", "the same alone"),
    "training step": ("A training step of the checker", "a plain Transformers pass"),
}


def ratios(*names: str) -> Iterator[Line]:
    yield "Work", "Context tokens", "Ours", "Baseline", "Ratio"
    rows = [row for name in names for row in as_rows(load(name))]
    for work, (title, baseline) in _WORK.items():
        for row in (row for row in rows if row["work"] == work):
            unit = "{:,.0f} MB" if work == "peak memory" else "{:.3g} s"
            yield title, f"{row['tokens']:,.0f}", unit.format(row["ours"]), baseline, f"{row['ratio']:.2f}×"


def rereads() -> Iterator[Line]:
    return ratios("speed/avx2/rereads", "speed/avx2/long_rereads")


def bfloat16() -> Iterator[Line]:
    return ratios("speed/bfloat16/rereads", "speed/bfloat16/long_rereads", "speed/bfloat16/writing")


def gpu() -> Iterator[Line]:
    return ratios("speed_gpu")


TABLES = {table.__name__: table for table in (rereads, bfloat16, gpu)}
