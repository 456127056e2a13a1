"""`featuregap label`."""

from pathlib import Path
from typing import Annotated

import typer

from ..terminal import printable


def label(
    log: Annotated[Path, typer.Argument(metavar="LOG", readable=False)],
    export: Annotated[
        Path | None, typer.Option(metavar="FILE.xlsx", readable=False, help="Write the rows to judge to a workbook.")
    ] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many to export.")] = 256,
    judged: Annotated[
        Path | None, typer.Option("--import", metavar="FILE", readable=False, help="Read its verdicts back.")
    ] = None,
) -> None:
    """Mark a log's answers right or wrong, one key each or in a spreadsheet. Saves after each, and resumes."""
    from ..traffic.labelling import open_labelling
    from ..traffic.screen import run_screen
    from ..traffic.sheet_export import export_sheet
    from ..traffic.sheet_import import news_in

    with open_labelling(log) as labelling:
        if judged:
            if news := news_in(labelling, judged):
                labelling.give(news)
            _say(f"Read {len(news)} new or changed verdicts from {judged}.")
        elif not export:
            run_screen(labelling)
        if judged or not export:
            right, wrong = labelling.count(True), labelling.count(False)
            _say(f"\n{right} right and {wrong} wrong are saved in {labelling.path}.")
            if right + wrong:
                _say(f"Next: featuregap calibrate {labelling.path} --model MODEL --out probe")
                _say("MODEL is the one that scored the log: `scorer.info.model`.")
        if export:
            _say(f"Wrote {export_sheet(labelling, export, rows)} rows to judge to {export}.")
            _say(f"Once it is filled in: featuregap label {log} --import {export}")


def _say(line: str) -> None:
    typer.echo(printable(line))
