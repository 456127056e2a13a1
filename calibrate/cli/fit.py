"""The commands that need graded rows."""

import operator
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS

from ..report.summary import summarise
from ..terminal import json_line
from . import options

_fitting = options.together(
    click.argument("data"),
    click.option("--model", required=True, help="A hub name or a folder."),
    click.option("--out", required=True, type=Path, help="The probe's folder."),
    options.method,
    click.option(
        "--prompt", type=Path, help="Your app's prompt: text, or .json messages, with {context} and {question}."
    ),
    click.option("--max-new-tokens", default=DEFAULT_MAX_NEW_TOKENS, show_default=True),
    click.option("--report", type=Path, help="The HTML report.  [default: OUT-report.html]"),
    options.grading,
    options.hardware,
    options.ray,
)
_BARS = {"min_prr": operator.ge, "min_auroc": operator.ge, "min_coverage": operator.ge, "max_risk": operator.le}


@click.command()
@_fitting
@click.option("--max-risk", type=float, help="Answer most while at most this share of accepted answers is wrong.")
@click.option("--certify", is_flag=True, help="Make --max-risk a guarantee, on half of the rows kept apart.")
@click.option("--start-from", help="The probe to adapt.  [default: the shipped one, or the prior]")
def calibrate(**settings: Any) -> None:
    """Fit a probe to your rows, and report on it."""
    _fit(**settings)


@click.command()
@_fitting
def pretrain(**settings: Any) -> None:
    """Fit a new model's first probe, on a thousand or more varied rows."""
    _fit(**settings, pretrain=True)


def _fit(data: str, out: Path, report: Path | None, **settings: Any) -> None:
    from ..calibration import calibrate

    report = report or Path(f"{out.resolve() if out.name in ('', '..') else out}-report.html")
    click.echo(calibrate(data, out=out, report=report, **settings).summary)
    click.echo(f"Wrote the probe to {out} and the report to {report}.")


@click.command()
@click.argument("data")
@options.scorer
@options.grading
@options.ray
@options.as_json
@click.option("--report", type=Path, help="Write an HTML report here.")
@click.option("--min-prr", type=float, help=f"Exit with {options.CHECK_FAILED} below this.")
@click.option("--min-auroc", type=float, help="Likewise.")
@click.option("--min-coverage", type=float, help="Likewise.")
@click.option("--max-risk", type=float, help="Likewise, above this.")
def evaluate(data: str, as_json: bool, **settings: Any) -> None:
    """Measure a probe on graded rows."""
    from ..evaluation import evaluate

    bars = {name: bar for name in _BARS if (bar := settings.pop(name)) is not None}
    with redirect_stdout(sys.stderr):  # what Ray or a retriever prints would spoil --json
        metrics = evaluate(data, **settings)
    click.echo(json_line(metrics) if as_json else "\n".join(summarise(metrics)))
    values = {name: metrics[name.partition("_")[2]] for name in bars}
    missed = [name for name, value in values.items() if value is None or not _BARS[name](value, bars[name])]
    for name in missed:
        found = "cannot be measured" if values[name] is None else f"is {values[name]:.3f}"
        click.echo(f"Missed --{name.replace('_', '-')} {bars[name]:g}: the figure {found}.", err=True)
    if missed:
        raise SystemExit(options.CHECK_FAILED)
