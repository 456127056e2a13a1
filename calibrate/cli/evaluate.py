"""`featuregap evaluate`."""

import operator
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from ..terminal import json_line, printable
from . import options
from .exits import CHECK_FAILED

_BARS = {"min_prr": operator.ge, "min_auroc": operator.ge, "min_coverage": operator.ge, "max_risk": operator.le}


def evaluate(
    data: options.Data,
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
    grader: options.Grader = "match",
    judge: options.Judge = None,
    judge_url: options.JudgeUrl = None,
    judge_share: options.JudgeShare = 0.2,
    retriever: options.Retriever = None,
    columns: options.Columns = None,
    writer: options.Writer = None,
    ray: options.Ray = False,
    as_json: options.Json = False,
    report: Annotated[Path | None, typer.Option(readable=False, help="Write an HTML report here.")] = None,
    min_prr: Annotated[float | None, typer.Option(help=f"Exit with {CHECK_FAILED} below this.")] = None,
    min_auroc: Annotated[float | None, typer.Option(help="Likewise.")] = None,
    min_coverage: Annotated[float | None, typer.Option(help="Likewise.")] = None,
    max_risk: Annotated[float | None, typer.Option(help="Likewise, above this.")] = None,
) -> None:
    """Measure a probe, and any judge beside it, on graded rows."""
    from ..evaluation import evaluate
    from ..report.summary import summarise

    with redirect_stdout(sys.stderr):  # what Ray or a retriever prints would spoil --json
        metrics = evaluate(
            data,
            probe=probe,
            model=model,
            method=method,
            device=device,
            dtype=dtype,
            grader=grader,
            judge=judge,
            judge_url=judge_url,
            judge_share=judge_share,
            retriever=retriever,
            columns=options.column_names(columns),
            writer=writer,
            ray=ray,
            report=report,
        )
    typer.echo(json_line(metrics) if as_json else printable("\n".join(summarise(metrics))))
    in_use = metrics | metrics.get("with_judge", {})
    _check_bars(in_use, min_prr=min_prr, min_auroc=min_auroc, min_coverage=min_coverage, max_risk=max_risk)


def _check_bars(metrics: dict[str, Any], **given: float | None) -> None:
    bars = {name: bar for name, bar in given.items() if bar is not None}
    values = {name: metrics[name.partition("_")[2]] for name in bars}
    missed = [name for name, value in values.items() if value is None or not _BARS[name](value, bars[name])]
    for name in missed:
        found = "cannot be measured" if values[name] is None else f"is {values[name]:.3f}"
        typer.echo(f"Missed --{name.replace('_', '-')} {bars[name]:g}: the figure {found}.", err=True)
    if missed:
        raise SystemExit(CHECK_FAILED)
