"""`featuregap check`."""

import typer

from featuregap_rag.errors import FeatureGapError

from ..terminal import json_line, printable
from . import options


def check(data: options.Data, columns: options.Columns = None, retriever: options.Retriever = None) -> None:
    """Print the rows as they are understood, as JSON Lines. Loads no model."""
    from ..calibration import check_rows
    from ..data.files import read_rows
    from ..data.inputs import with_passages

    read = read_rows(data, options.column_names(columns), needs_context=retriever is None)
    rows = with_passages(read, retriever, data)
    for row in rows:
        typer.echo(json_line(row.as_json()))
    try:
        check_rows(rows, data)
    except FeatureGapError as error:  # only a note: the rows may be meant for `score` or `label`
        typer.echo(printable(f"Note: `calibrate` would refuse these rows: {error}"), err=True)
