"""The commands that look at rows, a probe, a log or the cache."""

from collections import deque
from dataclasses import asdict
from typing import Any

import click

from featuregap_rag.errors import FeatureGapError

from ..report.summary import summarise
from ..terminal import json_line, printable
from . import options


@click.command()
@click.argument("data")
@options.column
@options.retriever
def check(data: str, columns: dict[str, str], retriever: str | None) -> None:
    """Print the rows as they are understood, as JSON Lines. Loads no model."""
    from ..calibration import check_rows
    from ..data.files import read_rows
    from ..data.inputs import with_passages

    rows = with_passages(read_rows(data, columns, needs_context=retriever is None), retriever, data)
    for row in rows:
        click.echo(json_line(row.as_json()))
    try:
        check_rows(rows, data)
    except FeatureGapError as error:  # only a note: the rows may be meant for `score` or `label`
        click.echo(printable(f"Note: `calibrate` would refuse these rows: {error}"), err=True)


@click.command()
@click.argument("probe")
@options.as_json
def inspect(probe: str, as_json: bool) -> None:
    """Say what a probe was fitted for, and how well it did."""
    from featuregap_rag.probe.store import load_probe

    from ..report import probe_facts

    loaded = load_probe(probe)
    if as_json:
        click.echo(json_line({"id": loaded.id, "signals": list(loaded.heads), **loaded.info.model_dump(mode="json")}))
        return
    lines = [f"{name + ':':<20}{value}" for name, value in probe_facts(loaded).items()]
    lines += ["", *summarise(loaded.info.metrics)] if loaded.info.metrics else []
    lines += [f"\n[{turn.role}]\n{turn.content}" for turn in loaded.info.template.messages]
    click.echo(printable("\n".join(lines)))


@click.command()
@click.argument("log")
@click.option("--probe", required=True)
@click.option("--model", help="Loaded only for rows that another probe scored.  [default: the probe's]")
@click.option("--last", type=click.IntRange(1), default=1000, show_default=True, help="How many of the latest rows.")
@options.hardware
@options.as_json
def drift(log: str, probe: str, last: int, as_json: bool, **loading: Any) -> None:
    """Say whether traffic has moved away from what the probe saw; exit with 3 if so."""
    from featuregap_rag.probe.store import load_probe

    from ..data.files import iter_rows
    from ..traffic.drift import find_drift

    rows = deque(iter_rows(log), maxlen=last)
    shifts = find_drift(rows, load_probe(probe), **loading)
    moved = [shift.measure for shift in shifts if shift.has_moved]
    if as_json:
        click.echo(json_line({"drift": bool(moved), "n": len(rows), "moved": moved, "shifts": [*map(asdict, shifts)]}))
    else:
        advice = f"Drift in {', '.join(moved)}. Label recent traffic, and calibrate again."
        click.echo(advice if moved else f"No drift in the last {len(rows)} rows.")
        click.echo(f"\n{'':<22}{'before':>10}{'now':>10}{'distance':>10}{'limit':>8}")
        for each in shifts:
            figures = f"{each.before:>10.2f}{each.now:>10.2f}{each.distance:>10.2f}{each.limit:>8.2f}"
            click.echo(f"{each.measure:<22}{figures}{'  moved' if each.has_moved else ''}")
    if moved:
        raise SystemExit(options.CHECK_FAILED)


@click.command()
@click.option("--clear", is_flag=True, help="Delete it.")
def cache(clear: bool) -> None:
    """Say where answers and readings are cached. The cache holds your text."""
    from ..readings.cache import cache_path, clear_cache

    if clear:
        clear_cache()
    path = cache_path()
    click.echo(f"{path}: {f'{path.stat().st_size / 1e6:.1f} MB' if path.exists() else 'empty'}")
