"""The comparison's tables, from its per-row scores."""

from collections.abc import Iterator, Mapping

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import prr

from ..estimates import Line, lead, mean_of, measure, split
from ..models import DEFAULT, folder_of
from ..store import RESULTS, Table, load

BASELINES = {
    "perplexity": "Perplexity",
    "mars": "MARS",
    "minicheck": "MiniCheck",
    "judge": "LLM-Judge",
    "entropy": "Entropy",
    "semantic_entropy": "Semantic Entropy",
    "sar": "SAR",
    "kernel_language_entropy": "Kernel Language Entropy",
    "eccentricity": "Eccentricity",
    "saplma": "SAPLMA",
    "lookback": "Lookback Lens",
}
OURS = {
    "paper": "`paper`",
    "auto_alone": "`auto`, without pretrained weights for its signals",
    "pretrained": "Pretrained, no labels",
    "auto": "`auto`",
}
LEAST_SECONDS = 0.01  # shorter times are lost in the noise
TRANSFERRED = ("saplma", "paper", "auto_alone")
_SUBSTITUTES = {"judge": "the model itself", "sar": "MiniLM"} | dict.fromkeys(
    ("mars", "minicheck", "semantic_entropy", "kernel_language_entropy", "eccentricity"), "small NLI"
)


def by_set(model: str, file: str) -> dict[str, Table]:
    """Return the table in this file, for every set that has one."""
    names = sorted(path.parent.name for path in (RESULTS / folder_of(model)).glob(f"*/{file}.csv"))
    return {name: load(f"{folder_of(model)}/{name}/{file}") for name in names}


def added_seconds(model: str) -> dict[str, float]:
    """Return each method's median. Every form of `auto` is given the calibrated one's."""
    parts = list(by_set(model, "seconds").values())
    if not parts:
        return {}
    seconds = {
        name: float(np.median(np.concatenate([part[name] for part in parts]))) for name in parts[0].keys() - {"id"}
    }
    return seconds | dict.fromkeys(("auto_alone", "pretrained"), seconds["auto"])


def _experiments(model: str) -> dict[str, Table]:
    table = load(f"{folder_of(model)}/experiments")
    names = list(dict.fromkeys(table["set"]))
    return dict(zip(names, split(table, "set", names), strict=True))


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "not timed"
    if seconds < LEAST_SECONDS:
        return f"< {_duration(LEAST_SECONDS)}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def _prr_lines(sets: Mapping[str, Table], names: Mapping[str, str]) -> Iterator[Line]:
    for column, name in names.items():
        of = measure(prr, column)
        yield name, *(f"{of(part):.2f}" for part in sets.values()), mean_of([*sets.values()], of)


def methods(model: str = DEFAULT) -> Iterator[Line]:
    sets = by_set(model, "scores")
    seconds = added_seconds(model)
    names = BASELINES | OURS
    parts = [*sets.values()]
    yield "Method", "Mean PRR", "Added time"
    for column, name in names.items():
        called = f"{name} ({_SUBSTITUTES[column]})" if column in _SUBSTITUTES and model == DEFAULT else name
        yield called, mean_of(parts, measure(prr, column)), _duration(seconds.get(column))


def transfer(model: str) -> Iterator[Line]:
    sets = _experiments(model)
    yield "PRR on", *sets, "Mean on the other sets"
    for method in TRANSFERRED:
        for source in sets:
            of = measure(prr, f"{method}_from_{source}")
            others = [sets[name] for name in sets if name != source]
            name = f"{(BASELINES | OURS)[method]}, fitted on {source}"
            yield name, *(f"{of(part):.2f}" for part in sets.values()), mean_of(others, of) if others else ""


def ablations(model: str) -> Iterator[Line]:
    sets = _experiments(model)
    names = {
        "paper": "`paper`, all labels",
        "paper_128_": "`paper`, 128 labels",
        "paper_64_": "`paper`, 64 labels",
        "context_reliance": "Context reliance alone",
        "context_comprehension": "Context comprehension alone",
        "honesty": "Honesty alone",
        "random_": "Three random directions",
        "positive_pca": "Positive-PCA",
        "negative_pca": "Negative-PCA",
        "all_pca": "All-PCA",
        "mean_diff": "Mean-Diff",
        "auto_128_": "`auto`, 128 labels",
        "auto_64_": "`auto`, 64 labels",
    }
    yield "PRR", *sets, "Mean PRR", "Lead over `paper`"
    for column, line in zip(names, _prr_lines(sets, names), strict=True):
        yield *line, "" if column == "paper" else mean_of([*sets.values()], lead(column, "paper"))


# The other tables are printed by their commands.
TABLES = {"methods": methods}
