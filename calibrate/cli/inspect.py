"""`featuregap inspect`."""

from typing import Annotated

import typer

from ..terminal import json_line, printable
from . import options


def inspect(probe: Annotated[str, typer.Argument(metavar="PROBE")], as_json: options.Json = False) -> None:
    """Say what a probe was fitted for, and how well it did."""
    from featuregap_rag.probe.store import load_probe

    from ..report import probe_facts
    from ..report.summary import summarise

    loaded = load_probe(probe)
    if as_json:
        typer.echo(json_line({"id": loaded.id, "signals": list(loaded.heads), **loaded.info.model_dump(mode="json")}))
        return
    lines = [f"{name + ':':<20}{value}" for name, value in probe_facts(loaded).items()]
    lines += ["", *summarise(loaded.info.metrics)] if loaded.info.metrics else []
    lines += [f"\n[{turn.role}]\n{turn.content}" for turn in loaded.info.template.messages]
    typer.echo(printable("\n".join(lines)))
