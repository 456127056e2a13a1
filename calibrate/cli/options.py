"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Any], Any]

#: The exit status when a command ran well and its check failed: a bar was missed, or traffic has drifted.
CHECK_FAILED = 3


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _columns(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if broken := [pair for pair in pairs if not all(pair.partition("="))]:
        raise click.BadParameter(f"write FIELD=NAME, such as question=Frage, not {broken[0]!r}")
    return {field.strip().casefold(): name for field, _, name in (pair.partition("=") for pair in pairs)}


column = click.option(
    "--column", "columns", multiple=True, metavar="FIELD=NAME", callback=_columns, help="Your own name for a field."
)
writer = click.option(
    "--writer",
    type=click.Choice(["self", "other"]),
    help="Who wrote the given answers.  [default: other, or the log's]",
)
retriever = click.option("--retriever", metavar="MODULE:NAME", help="Fetches passages for rows that have none.")
ray = click.option("--ray", is_flag=True, help="Run the model on Ray Data.")
window = click.option(
    "--window-tokens", type=click.IntRange(1), help="Reread longer contexts in windows of this many tokens."
)
hardware = together(
    click.option("--device", help="cpu, cuda, mps, or auto to spread over GPUs.  [default: the best at hand]"),
    click.option("--dtype", type=click.Choice(["float32", "bfloat16", "float16"]), help="[default: the fastest]"),
)
method = click.option("--method", type=click.Choice(["auto", "paper"]), default="auto", show_default=True)
scorer = together(
    click.option("--probe", help="A folder or a Hugging Face repository.  [default: the model's shipped probe]"),
    click.option("--model", help="A hub name or a folder.  [default: the probe's, or SmolLM2-360M-Instruct]"),
    method,
    hardware,
)
grading = together(
    click.option("--grader", default="match", show_default=True, help="match, entailment[:MODEL] or judge:MODEL."),
    click.option("--judge-url", help="An OpenAI-compatible server for the judge; its key is FEATUREGAP_JUDGE_KEY."),
    retriever,
    column,
    writer,
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
