"""`featuregap pretrain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from featuregap_rag.errors import FeatureGapError
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS

from . import options
from .calibrate import fit, report_path


def pretrain(
    model: options.ModelToFit,
    out: options.Out,
    data: Annotated[str | None, typer.Argument(metavar="[DATA]")] = None,
    documents: Annotated[
        Path | None, typer.Option(readable=False, help="Your own text, a file or a folder, to make questions from.")
    ] = None,
    examples: Annotated[
        str | None, typer.Option(help="Rows as `calibrate` takes them, which train the checker too.")
    ] = None,
    share: Annotated[float, typer.Option(help="Use this share of the practice set, in that share of the time.")] = 1.0,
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
) -> None:
    """Fit a new model's first probe: on the built-in practice set, or on DATA, a thousand or more graded rows."""
    settings: dict[str, Any] = {"model": model, "prompt": prompt, "max_new_tokens": max_new_tokens, "grader": grader}
    settings |= {"judge_url": judge_url, "device": device, "dtype": dtype, "ray": ray}
    if data is not None:
        _refuse("no DATA", documents=documents, examples=examples, share=share != 1)
        for_rows = {
            "method": method,
            "retriever": retriever,
            "columns": options.column_names(columns),
            "writer": writer,
        }
        fit(data, out, report, pretrain=True, **settings, **for_rows)
        return
    _refuse("DATA", method=method != "auto", retriever=retriever, column=columns, writer=writer)
    from ..pretraining import pretrain

    report = report_path(out, report)
    pretrained = pretrain(out=out, documents=documents, examples=examples, share=share, report=report, **settings)
    typer.echo(pretrained.summary)
    typer.echo(f"Wrote the probe to {out} and the report to {report}.")


def _refuse(needed: str, **given: object) -> None:
    if flags := [name for name, value in given.items() if value]:
        raise FeatureGapError(f"--{flags[0]} applies only with {needed}")
