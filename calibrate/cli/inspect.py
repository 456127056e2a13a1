"""`featuregap inspect`."""

from typing import Annotated

import typer

from ..terminal import json_line, printable
from . import options


def inspect(probe: Annotated[str, typer.Argument(metavar="PROBE")], as_json: options.Json = False) -> None:
    """Say what a probe was fitted for, and how well it did."""
    from featuregap_rag.probe.store import load_probe

    from ..report.card import probe_facts, prompt_turns
    from ..report.summary import summarise

    loaded = load_probe(probe)
    if as_json:
        parts = {"id": loaded.id, "signals": list(loaded.heads), "companion": loaded.companion and loaded.companion.id}
        typer.echo(json_line(parts | loaded.info.model_dump(mode="json", exclude={"fitted_rows"})))
        return
    lines = [f"{name + ':':<20}{value}" for name, value in probe_facts(loaded).items()]
    lines += ["", *summarise(loaded.info.metrics)] if loaded.info.metrics else []
    lines += [f"\n{turn}" for turn in prompt_turns(loaded)]
    typer.echo(printable("\n".join(lines)))
