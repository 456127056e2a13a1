"""The tables on time, memory and load."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .estimates import Line
from .store import as_rows, load

#: Whether the ratio is a speed-up, and its target.
_TARGETS = {
    "answer": (False, 1.02),
    "score": (False, 1.05),
    "peak memory": (False, 1.05),
    "five answers": (True, 3),
    "eight callers": (True, 2),
    "calibrate paper": (True, 2.5),
    "calibrate auto": (True, 2.5),
}


def _rounds(row: dict[str, Any], is_gain: bool) -> str:
    if not row.get("rounds", 1) > 1:
        return "1"
    least, most = sorted(1 / row[end] if is_gain else row[end] for end in ("least", "most"))
    return f"{row['rounds']:.0f} ({least:.2f} to {most:.2f})"


def _ratios(*names: str) -> Iterator[Line]:
    yield "Work", "Context tokens", "Ours", "Baseline", "Ratio", "Rounds (range)", "Target"
    for row in (row for name in names for row in as_rows(load(name)) if row["work"] in _TARGETS):
        is_gain, target = _TARGETS[row["work"]]
        ratio = 1 / row["ratio"] if is_gain else row["ratio"]
        amounts = (
            f"{row[side]:,.0f} MB" if "memory" in row["work"] else f"{row[side]:.3g} s" for side in ("ours", "baseline")
        )
        verdict = "met" if (ratio >= target if is_gain else ratio <= target) else "**missed**"
        tokens = "HotpotQA's" if np.isnan(row.get("tokens", np.nan)) else f"{row['tokens']:,.0f}"
        shown = f"{ratio:.2f}× faster" if is_gain else f"{ratio:.3f}×"
        yield (
            row["work"],
            tokens,
            *amounts,
            shown,
            _rounds(row, is_gain),
            f"{'≥' if is_gain else '≤'} {target:g}: {verdict}",
        )


def cpu() -> Iterator[Line]:
    return _ratios("speed_overhead", "speed_memory", "speed_sharing", "speed_calibration")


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


TABLES = {table.__name__: table for table in (cpu, gpu, server, limits)}
