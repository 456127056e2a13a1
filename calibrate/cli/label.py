"""`featuregap label`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featuregap_rag.errors import FeatureGapError

from ..terminal import printable
from . import options

if TYPE_CHECKING:
    from featuregap_rag.backends.judge import Judge

    from ..traffic.labelling import Labelling

_ROWS_IN_A_SHEET = 256


def label(
    log: Annotated[Path, typer.Argument(metavar="LOG", readable=False)],
    export: Annotated[
        Path | None, typer.Option(metavar="FILE.xlsx", readable=False, help="Write the rows to judge to a workbook.")
    ] = None,
    rows: Annotated[
        int | None, typer.Option(min=1, help=f"How many.  [default: {_ROWS_IN_A_SHEET} to export, all for --judge]")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", readable=False, help="Read its verdicts back.")
    ] = None,
    judge: options.Judge = None,
    judge_url: options.JudgeUrl = None,
    concurrency: Annotated[int, typer.Option(min=1, max=256, help="How many calls the judge gets at once.")] = 8,
) -> None:
    """Mark a log's answers right or wrong: one key each, in a spreadsheet, or by a judge. It saves, and resumes."""
    from featuregap_rag.backends.judge import Judge

    from ..traffic.labelling import open_labelling
    from ..traffic.screen import run_screen
    from ..traffic.sheet_export import export_sheet
    from ..traffic.sheet_import import news_in

    if (judge is None) != (judge_url is None):
        raise FeatureGapError("--judge and --judge-url go together")
    with open_labelling(log) as labelling:
        if sheet:
            news = news_in(labelling, sheet)
            if news:
                labelling.give(news)
            _say(f"Read {len(news)} new or changed verdicts from {sheet}.")
        if judge is not None and judge_url is not None:
            _ask(labelling, Judge(judge, judge_url), rows, concurrency)
        if not (sheet or judge or export):
            run_screen(labelling)
        if sheet or judge or not export:
            _say_what_is_saved(labelling)
        if export:
            _say(f"Wrote {export_sheet(labelling, export, rows or _ROWS_IN_A_SHEET)} rows to judge to {export}.")
            _say(f"Once it is filled in: featuregap label {log} --import {export}")


def _ask(labelling: "Labelling", judge: "Judge", rows: int | None, concurrency: int) -> None:
    from ..traffic.judging import label_by_judge, plan_labels

    plan = plan_labels(labelling, judge.model, rows)
    calls = "1 call" if len(plan.to_ask) == 1 else f"{len(plan.to_ask):,} calls"
    _say(f"{calls} to {judge.model} at {judge.address}; {len(plan.logged):,} of its verdicts are taken from the log.")
    errors = label_by_judge(labelling, judge, plan, concurrency)
    if errors:
        _say(f"It failed on {len(errors):,} of the rows, which the next run asks about again. The last: {errors[-1]}")


def _say_what_is_saved(labelling: "Labelling") -> None:
    from ..data.checks import MIN_OF_EACH_CLASS, MIN_ROWS

    right = labelling.count(True)
    wrong = labelling.count(False)
    _say(f"\n{right} right and {wrong} wrong are saved in {labelling.path}.")
    if right + wrong < MIN_ROWS or min(right, wrong) < MIN_OF_EACH_CLASS:
        _say(f"Calibrating needs {MIN_ROWS} labels, with {MIN_OF_EACH_CLASS} of each kind, and better 64.")
        return
    _say(f"Next: featuregap calibrate {labelling.path} --out probe")
    _say("If your app does not score with the default model, name its model with --model.")


def _say(line: str) -> None:
    typer.echo(printable(line))
