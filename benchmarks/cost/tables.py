"""The tables on time, memory and load."""

from collections.abc import Iterator

from ..estimates import Line
from ..store import as_rows, load

#: What was measured, and its baseline.
_WORK = {
    "cold reread": ("A cold reread", "a plain Transformers pass"),
    "llama.cpp": ("A cold reread by SmolLM2-360M", "llama.cpp's prompt processing"),
    "after a stream": ("The wait after a stream of 80 tokens in 3 s", "a cold reread"),
    "second answer": ("A second answer on a context just read", "a cold reread"),
    "answer": ("Writing and scoring an answer", "`generate` with the same kernels"),
    "peak memory": ("Its peak memory, with no cache", "`generate` with the same kernels"),
    "eight streams": ("Eight streams at once", "one after another"),
    "behind a long one": ("A reread behind one of 4,000 tokens", "the same alone"),
}


def _ratios(name: str) -> Iterator[Line]:
    yield "Work", "Context tokens", "Baseline", "Ours", "Baseline's", "Ratio", "Rounds (range)"
    rows = as_rows(load(name))
    for work, (title, baseline) in _WORK.items():
        for row in (row for row in rows if row["work"] == work):
            unit = "{:,.0f} MB" if work == "peak memory" else "{:.3g} s"
            spread = f" ({row['least']:.2f} to {row['most']:.2f})" if row["rounds"] > 1 else ""
            amounts = unit.format(row["ours"]), unit.format(row["baseline"]), f"{row['ratio']:.2f}×"
            yield title, f"{row['tokens']:,.0f}", baseline, *amounts, f"{row['rounds']:.0f}{spread}"


def rereads() -> Iterator[Line]:
    return _ratios("speed_rereads")


def writing() -> Iterator[Line]:
    return _ratios("speed_writing")


def gpu() -> Iterator[Line]:
    return _ratios("speed_gpu")


def server() -> Iterator[Line]:
    yield "Clients", "Answered", "Refused with 429", "Answers a second", "Median latency"
    for row in as_rows(load("server")):
        counts = (f"{row[name]:.0f}" for name in ("clients", "answered", "refused"))
        yield *counts, f"{row['rate']:.2f}", f"{row['latency']:.1f} s"


def limits() -> Iterator[Line]:
    yield "Check", "Result"
    for row in as_rows(load("calls")):
        yield f"The process after {row['calls']:,.0f} calls on a tiny model", f"{row['megabytes']:.1f} MB"
    yield "Refusing a context of 20 MB", f"{load('refusal')['seconds'][0]:.2f} s"


TABLES = {table.__name__: table for table in (rereads, writing, gpu, server, limits)}
