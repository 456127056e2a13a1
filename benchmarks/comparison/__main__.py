"""Answers, scores by every method, and times. A stopped run goes on from the cache."""

import warnings
from collections.abc import Mapping
from typing import Any

import click
from sklearn.exceptions import ConvergenceWarning

from featuregap_rag.calibrate.examples import readings_of
from featuregap_rag.calibrate.graders import make_grader
from featuregap_rag.probe_store import shipped_probe

from .. import store
from ..models import DEFAULT
from ..quality import columns_of
from ..tables import markdown
from . import tables
from .cost import added_times
from .experiments import Experiments
from .reader import BaselineReader
from .splits import PAPER_SETS, Split, graded
from .supervised import fit_lookback, fit_saplma
from .text_models import ENTAILMENT, SIMILARITY, TextModels
from .unsupervised import UNSUPERVISED, Baselines, best_setting

_TRANSFERRED = ("paper", "saplma", "auto_alone")


def fit_all(reader: BaselineReader, split: Split, contrasts: int, ours_only: bool) -> dict[str, Any]:
    start = shipped_probe(reader.facts.fingerprint, "auto", "self")
    experiments = Experiments(reader, split.labelled, start, contrasts)
    if ours_only:
        return experiments.main()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # SAPLMA stops after five epochs
        baselines = {"saplma": fit_saplma(split.labelled), "lookback": fit_lookback(split.labelled)}
    return experiments.main() | baselines | dict(experiments.ablations())


def scored_rows(name: str, split: Split, fitted: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Probes give log-odds here, which rounding cannot tie as it does probabilities near 1."""
    probes = dict(fitted[name])
    for source, found in fitted.items():
        probes |= {f"{method}_from_{source}": found[method] for method in _TRANSFERRED if "saplma" in found}
    readings = readings_of(split.test)
    return columns_of(name, split.test, {}) | {column: probe.logits(readings) for column, probe in probes.items()}


@click.command(context_settings={"show_default": True})
@click.option("--model", default=DEFAULT)
@click.option("--set", "sets", multiple=True, default=PAPER_SETS)
@click.option("--rows", default=204, help="Test questions of each set.")
@click.option("--labels", default=256)
@click.option("--contrasts", default=256, help="How many of the labelled rows give the paper's directions.")
@click.option("--timed", default=4, help="Answers of each set to time.")
@click.option("--grader", default="match")
@click.option("--entailment", default=ENTAILMENT, help="Any classifier into entailment, neutral and contradiction.")
@click.option("--similarity", default=SIMILARITY, help="Any sentence embedding model.")
@click.option("--ours-only", is_flag=True, help="Only our probes and perplexity.")
def main(
    model: str, sets: tuple[str, ...], rows: int, labels: int, contrasts: int, timed: int, ours_only: bool, **names: str
) -> None:
    reader, grader = BaselineReader(model), make_grader(names["grader"])
    splits = {
        name: Split(graded(reader, grader, name, "calibration", labels), graded(reader, grader, name, "test", rows))
        for name in sets
    }
    fitted = {name: fit_all(reader, split, contrasts, ours_only) for name, split in splits.items()}
    columns = {name: scored_rows(name, split, fitted) for name, split in splits.items()}
    run = tables.run_name(model, ours_only)

    def save_scores() -> None:
        store.save(f"{run}/scores", [row for each in columns.values() for row in store.as_rows(each)])

    save_scores()
    if ours_only:
        click.echo(markdown(tables.by_size([model])))
        return
    baselines = Baselines(reader.model, reader.facts.key, TextModels(names["entailment"], names["similarity"]))
    settings = {}
    for method in UNSUPERVISED:
        variants = baselines.variants(method, splits[sets[0]].tuning[:1])
        settings[method] = best_setting(variants, splits.values())
        for name, split in splits.items():
            columns[name][method] = variants[settings[method]](split.test)
        save_scores()
    chosen = [{"method": method, "set": "all", "setting": setting} for method, setting in settings.items()]
    for method in ("saplma", "lookback"):
        chosen += [{"method": method, "set": name, "setting": fitted[name][method].setting} for name in sets]
    store.save(f"{run}/settings", chosen)
    probes = {name: fitted[sets[0]][name] for name in ("paper", "auto")}
    examples = [each for split in splits.values() for each in split.test[:timed]]
    store.save(f"{run}/seconds", added_times(baselines, settings, probes, examples))
    for table in tables.OF_ONE_MODEL:
        click.echo(markdown(table(model)))


if __name__ == "__main__":
    main()
