"""Quality against cost, as `docs/comparison.svg`: `python -m benchmarks.comparison.plot`."""

from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from featuregap_rag.calibrate.fitting.metrics import prr

from ..estimates import estimate, measure
from ..models import DEFAULT
from .tables import BASELINES, LEAST_SECONDS, added_seconds, by_set

_PICTURE = Path(__file__).parents[2] / "docs" / "comparison.svg"
_OURS = {"paper": "featuregap paper", "pretrained": "featuregap, no labels", "auto": "featuregap auto"}
_LABEL_OFFSETS = {"eccentricity": (7, -5), "kernel_language_entropy": (7, 4), "sar": (-7, 0)}  # in points


def draw() -> Figure:
    sets = by_set(DEFAULT, "scores")
    seconds = added_seconds(DEFAULT)
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    for column, name in (BASELINES | _OURS).items():
        quality, low, high = estimate([*sets.values()], measure(prr, column))
        cost = max(seconds[column], LEAST_SECONDS)
        colour = "#c2410c" if column in _OURS else "#334155"
        axes.vlines(cost, low, high, colour, alpha=0.25)
        axes.plot(cost, quality, "D" if column in _OURS else "o", color=colour)
        offset = _LABEL_OFFSETS.get(column, (7, 0))
        side = "left" if offset[0] > 0 else "right"
        axes.annotate(name, (cost, quality), offset, textcoords="offset points", ha=side, va="center", color=colour)
    axes.set_xscale("log")
    axes.set_xticks([0.01, 0.1, 1, 10], ["< 10 ms", "100 ms", "1 s", "10 s"])
    axes.set(xlim=(0.008, 40), xlabel="Time added to an answer", ylabel="Mean PRR, with its 95% interval")
    axes.set_title(f"Granite 4.0 350M on {', '.join(sets)}; two CPU cores", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.size": 9}):
        draw().savefig(_PICTURE, metadata={"Date": None, "Creator": None})
