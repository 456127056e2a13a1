"""The `featuregap` command. Each subcommand parses, calls the library and prints; it imports what it needs itself."""

import logging
import os
import sys
import warnings
from typing import Any

import click

from featuregap_rag.errors import FeatureGapError, FeatureGapWarning

from ..terminal import printable
from .fit import calibrate, evaluate, pretrain
from .label import label
from .look import cache, check, drift, inspect
from .run import demo, score, serve


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # `| head`; click ends quietly
            raise
        except (FeatureGapError, OSError) as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(
    cls=_Commands,
    commands=[demo, check, calibrate, pretrain, score, evaluate, label, drift, inspect, serve, cache],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="featuregap-rag")
def main() -> None:
    """The probability that a RAG answer is wrong, read from a local model's hidden states."""
    logging.basicConfig(format="Warning: %(message)s")
    warnings.formatwarning = _format_warning
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def _format_warning(message: Warning | str, category: type[Warning], *_place: Any, **_line: Any) -> str:
    return f"{'Warning' if category is FeatureGapWarning else category.__name__}: {message}\n"
