"""`featuregap drift`."""

from collections import deque
from dataclasses import asdict
from typing import Annotated

import typer

from ..terminal import json_line
from . import options
from .exits import CHECK_FAILED


def drift(
    log: Annotated[str, typer.Argument(metavar="LOG")],
    probe: Annotated[str, typer.Option()],
    model: Annotated[
        str | None, typer.Option(help="Loaded only for rows that another probe scored.  [default: the probe's]")
    ] = None,
    last: Annotated[int, typer.Option(min=1, help="How many of the latest rows.")] = 1000,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> None:
    """Say whether traffic has moved away from what the probe saw; exit with 3 if so."""
    from featuregap_rag.probe.store import load_probe

    from ..data.files import iter_rows
    from ..traffic.drift import find_drift

    rows = deque(iter_rows(log), maxlen=last)
    shifts = find_drift(rows, load_probe(probe), model=model, device=device, dtype=dtype)
    moved = [shift.measure for shift in shifts if shift.has_moved]
    if as_json:
        typer.echo(json_line({"drift": bool(moved), "n": len(rows), "moved": moved, "shifts": [*map(asdict, shifts)]}))
    else:
        advice = f"Drift in {', '.join(moved)}. Label recent traffic, and calibrate again."
        typer.echo(advice if moved else f"No drift in the last {len(rows)} rows.")
        typer.echo(f"\n{'':<22}{'before':>10}{'now':>10}{'distance':>10}{'limit':>8}")
        for each in shifts:
            figures = f"{each.before:>10.2f}{each.now:>10.2f}{each.distance:>10.2f}{each.limit:>8.2f}"
            typer.echo(f"{each.measure:<22}{figures}{'  moved' if each.has_moved else ''}")
    if moved:
        raise SystemExit(CHECK_FAILED)
