"""Answers, scores and times. A stopped run goes on from the cache."""

from collections.abc import Iterable, Mapping
from typing import Any

import click

from .. import store
from ..models import DEFAULT, folder_of
from ..tables import markdown
from . import tables
from .cost import added_times
from .experiments import Experiments, scored
from .reader import BaselineReader
from .splits import PAPER_SETS, graded_split
from .supervised import fit_lookback, fit_saplma
from .text_models import ENTAILMENT, SIMILARITY, TextModels
from .unsupervised import UNSUPERVISED, Baselines, best_setting

_MODEL = click.option("--model", default=DEFAULT)
_SETS = click.option("--set", "sets", multiple=True, default=PAPER_SETS)
_SET = click.option("--set", "name", default=PAPER_SETS[0])
_ROWS = click.option("--rows", default=204, help="Test questions of each set.")
_LABELS = click.option("--labels", default=256)
_GRADER = click.option("--grader", default="match")
_ENTAILMENT = click.option("--entailment", default=ENTAILMENT, help="Classifies entailment, neutral and contradiction.")
_SIMILARITY = click.option("--similarity", default=SIMILARITY, help="Any sentence embedding model.")


def save(name: str, parts: Iterable[Mapping[str, Any]]) -> None:
    store.save(name, [row for columns in parts for row in store.as_rows(columns)])


@click.group(context_settings={"show_default": True})
def main() -> None:
    """The paper's comparison and experiments, on any model."""


@main.command()
@_MODEL
@_SETS
@_ROWS
@_LABELS
@_GRADER
@_ENTAILMENT
@_SIMILARITY
def methods(model: str, sets: tuple[str, ...], entailment: str, similarity: str, **options: Any) -> None:
    """Our probes and the eleven baselines. Each set has its own files, so sets may run on different days."""
    reader = BaselineReader(model)
    baselines = Baselines(reader.model, reader.facts.key, TextModels(entailment, similarity))
    for name in sets:
        split = graded_split(reader, name, **options)
        folder = f"{folder_of(model)}/{name}"
        supervised = {"saplma": fit_saplma(split.labelled), "lookback": fit_lookback(split.labelled)}
        columns = scored(name, split, Experiments(reader, split.labelled).main() | supervised)
        settings = {}
        for method in UNSUPERVISED:
            variants = baselines.variants(method, split.tuning[:1])
            settings[method] = best_setting(variants, split.tuning)
            columns[method] = variants[settings[method]](split.test)
        settings |= {method: classifier.setting for method, classifier in supervised.items()}
        save(f"{folder}/scores", [columns])
        save(f"{folder}/settings", [{"method": settings.keys(), "setting": settings.values()}])
    click.echo(markdown(tables.methods(model)))


@main.command()
@_MODEL
@_SET
@click.option("--rows", default=8, help="Answers to time.")
@click.option("--labels", default=32, help="A probe takes as long however many labels fitted it.")
@_GRADER
@_ENTAILMENT
@_SIMILARITY
def times(model: str, name: str, entailment: str, similarity: str, **options: Any) -> None:
    """The time that each method adds, with the settings that `methods` chose. It needs an idle machine."""
    chosen = store.load(f"{folder_of(model)}/{name}/settings")
    settings = {method: str(chosen["setting"][chosen["method"] == method][0]) for method in UNSUPERVISED}
    reader = BaselineReader(model)
    baselines = Baselines(reader.model, reader.facts.key, TextModels(entailment, similarity))
    split = graded_split(reader, name, **options)
    ours = Experiments(reader, split.labelled).main()
    probes = {method: ours[method] for method in ("paper", "auto")}
    store.save(f"{folder_of(model)}/{name}/seconds", added_times(baselines, settings, probes, split.test))
    click.echo(markdown(tables.methods(model)))


@main.command()
@_MODEL
@_SETS
@_ROWS
@_LABELS
@_GRADER
def experiments(model: str, sets: tuple[str, ...], **options: Any) -> None:
    """Training on one set to test on another, and the paper's ablations."""
    reader = BaselineReader(model)
    splits = {name: graded_split(reader, name, **options) for name in sets}
    own: dict[str, dict[str, Any]] = {}
    for name, split in splits.items():
        fits = Experiments(reader, split.labelled)
        supervised = {"saplma": fit_saplma(split.labelled), "lookback": fit_lookback(split.labelled)}
        own[name] = fits.main() | supervised | dict(fits.ablations())
    moved = {f"{method}_from_{source}": own[source][method] for source in sets for method in tables.TRANSFERRED}
    save(f"{folder_of(model)}/experiments", (scored(name, splits[name], own[name] | moved) for name in sets))
    click.echo("\n".join(markdown(table(model)) for table in (tables.transfer, tables.ablations)))


if __name__ == "__main__":
    main()
