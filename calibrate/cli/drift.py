"""`featuregap drift`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ..terminal import json_line
from . import options
from .exits import CHECK_FAILED

if TYPE_CHECKING:
    from ..traffic.drift import Drift

_EXIT_CODES = {False: 0, None: 1, True: CHECK_FAILED}


def drift(
    log: Annotated[str, typer.Argument(metavar="LOG")],
    probe: Annotated[
        str | None, typer.Option(help="Compare with what it was calibrated on.  [default: with the log's start]")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Loaded only for rows that another probe scored.  [default: the probe's]")
    ] = None,
    last: Annotated[int, typer.Option(min=1, help="How many of the latest rows.")] = 1000,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Say whether traffic has moved. Exit with 3 if so, and with 1 if there is too little data to tell."""
    from featuregap_rag.probe.store import load_probe

    from ..data.files import iter_rows
    from ..traffic.drift import find_drift

    loaded = None if probe is None else load_probe(probe)
    found = find_drift(iter_rows(log), loaded, last, model=model, device=device, dtype=dtype)
    if as_json:
        shifts = [asdict(shift) for shift in found.shifts]
        verdict = {"drift": found.verdict, "summary": _summary(found), "n": found.rows, "moved": found.moved}
        typer.echo(json_line(verdict | {"shifts": shifts}))
    else:
        typer.echo(_summary(found))
        typer.echo(f"\n{'':<22}{'before':>10}{'now':>10}{'distance':>10}{'limit':>8}")
        for shift in found.shifts:
            figures = f"{shift.before:>10.2f}{shift.now:>10.2f}{shift.distance:>10.2f}{shift.limit:>8.2f}"
            typer.echo(f"{shift.measure:<22}{figures}{'  moved' if shift.has_moved else ''}")
    raise typer.Exit(_EXIT_CODES[found.verdict])


def _summary(found: "Drift") -> str:
    compared = f"the last {found.rows:,} rows, against {found.against}"
    if found.verdict is None:
        return f"There is too little data to tell drift in {compared}. Either needs more rows, on more contexts."
    if found.verdict:
        return f"Drift in {', '.join(found.moved)}, in {compared}. Check retrieval, label recent traffic and calibrate."
    return f"No drift in {compared}."
