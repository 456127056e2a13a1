"""The `featuregap` command. Each subcommand has a file: it parses, imports the library late, calls it and prints."""

import io
import logging
import os
import sys
import warnings
from typing import Annotated, Any

import typer

from featuregap_rag.errors import FeatureGapWarning

from .cache import cache
from .calibrate import calibrate
from .check import check
from .demo import demo
from .drift import drift
from .evaluate import evaluate
from .exits import Commands
from .inspect import inspect
from .label import label
from .pretrain import pretrain
from .review import review
from .score import score
from .serve import serve

_app = typer.Typer(
    name="featuregap",
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they can show users' text
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for _command in (cache, calibrate, check, demo, drift, evaluate, inspect, label, pretrain, review, score, serve):
    _app.command()(_command)


def _print_version(context: typer.Context, is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"{context.info_name}, version {version('featuregap-rag')}")
        raise typer.Exit


@_app.callback()
def _start(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The probability that a RAG answer is wrong, read from a local model's hidden states."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # Windows redirects in a code page
    logging.basicConfig(format="Warning: %(message)s")
    warnings.formatwarning = _format_warning
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def _format_warning(message: Warning | str, category: type[Warning], *_place: Any, **_line: Any) -> str:
    return f"{'Warning' if category is FeatureGapWarning else category.__name__}: {message}\n"


# The built command, not the app: click's CliRunner needs its `name` and `main`.
main = typer.main.get_command(_app)
