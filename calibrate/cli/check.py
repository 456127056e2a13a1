"""`featuregap check`."""

import typer

from featuregap_rag.errors import FeatureGapError

from ..terminal import json_line, printable
from . import options


def check(data: options.Data, columns: options.Columns = None, retriever: options.Retriever = None) -> None:
    """Print the rows as they are understood, as JSON Lines. Loads no model."""
    from ..data.checks import check_rows
    from ..data.files import read_rows

    notes: list[str] = []
    rows = read_rows(data, options.column_names(columns), retriever is None, notes)
    if retriever is not None:
        from ..data.inputs import with_passages

        rows = with_passages(rows, retriever, data)
    for row in rows:
        typer.echo(json_line(row.as_json()))
    try:
        check_rows(rows, data)
    except FeatureGapError as error:  # only a note: the rows may be meant for `score` or `label`
        notes.append(f"`calibrate` would refuse these rows: {error}")
    for note in notes:
        typer.echo(printable(f"Note: {note}"), err=True)
