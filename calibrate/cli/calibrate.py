"""`featuregap calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS

from . import options


def calibrate(
    data: options.Data,
    out: options.Out,
    model: Annotated[
        str | None,
        typer.Option(
            help="A hub name, a folder, or logprobs.  [default: logprobs if the rows have them, or granite-4.0-350m]"
        ),
    ] = None,
    method: options.Method = "auto",
    prompt: options.Prompt = None,
    max_new_tokens: options.MaxNewTokens = DEFAULT_MAX_NEW_TOKENS,
    report: options.FitReport = None,
    grader: options.Grader = "match",
    judge_url: options.JudgeUrl = None,
    retriever: options.Retriever = None,
    columns: options.Columns = None,
    writer: options.Writer = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    ray: options.Ray = False,
    max_risk: Annotated[
        float | None, typer.Option(help="Answer most while at most this share of accepted answers is wrong.")
    ] = None,
    certify: Annotated[
        bool, typer.Option("--certify", help="Make --max-risk a guarantee, on half of the rows kept apart.")
    ] = False,
    start_from: Annotated[
        str | None, typer.Option(help="The probe to adapt.  [default: the shipped one, or the prior]")
    ] = None,
    unlabelled: Annotated[int, typer.Option(help="How many of a log's unlabelled rows to read as well.")] = 128,
) -> None:
    """Fit a probe to your rows, and report on it."""
    fit(
        data,
        out,
        report,
        model=model,
        method=method,
        prompt=prompt,
        max_new_tokens=max_new_tokens,
        grader=grader,
        judge_url=judge_url,
        retriever=retriever,
        columns=options.column_names(columns),
        writer=writer,
        device=device,
        dtype=dtype,
        ray=ray,
        max_risk=max_risk,
        certify=certify,
        start_from=start_from,
        unlabelled=unlabelled,
    )


def fit(data: str, out: Path, report: Path | None, **settings: Any) -> None:
    from ..calibration import calibrate

    report = report_path(out, report)
    typer.echo(calibrate(data, out=out, report=report, **settings).summary)
    typer.echo(f"Wrote the probe to {out} and the report to {report}.")


def report_path(out: Path, report: Path | None) -> Path:
    """Return the given path, or one beside the probe's folder at which no file would be lost."""
    from ..saving import free_path

    folder = out.resolve() if out.name in ("", "..") else out
    return report or free_path(Path(f"{folder}-report.html"))
