"""`featuregap score`."""

import sys
from contextlib import redirect_stdout

import typer

from ..terminal import json_line
from . import options


def score(
    data: options.Data,
    probe: options.Probe = None,
    model: options.Model = None,
    method: options.Method = "auto",
    device: options.Device = None,
    dtype: options.Dtype = None,
    window_tokens: options.WindowTokens = None,
    columns: options.Columns = None,
    writer: options.Writer = None,
    ray: options.Ray = False,
) -> None:
    """Print each row's id and score, as JSON Lines. The model answers the rows that have no answer."""
    from ..scoring import score_file

    output = sys.stdout
    with redirect_stdout(sys.stderr):  # Ray prints a worker's death to standard output
        scores = score_file(
            data,
            columns=options.column_names(columns),
            writer=writer,
            ray=ray,
            probe=probe,
            model=model,
            method=method,
            device=device,
            dtype=dtype,
            window_tokens=window_tokens,
        )
        for scored in scores:
            typer.echo(json_line(scored), output)
