"""How a command ends: 1 for an error or Ctrl-C, 2 for wrong usage, 3 for a failed check."""

import sys
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperGroup

from featuregap_rag.errors import FeatureGapError

from ..terminal import printable

_WRONG_USAGE = 2
#: The command ran well and its check failed: a bar was missed, or traffic has drifted.
CHECK_FAILED = 3


class Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as error:  # typer alone would exit with 130
            typer.echo(err=True)
            raise typer.Abort from error

    def main(
        self,
        args: Sequence[str] | None = None,
        prog_name: str | None = None,
        complete_var: str | None = None,
        standalone_mode: bool = True,
        *rest: Any,
        **extra: Any,
    ) -> Any:
        try:
            return super().main(args, prog_name, complete_var, standalone_mode, *rest, **extra)
        except (FeatureGapError, OSError, typer.TyperException, typer.Abort) as error:  # typer handles `| head`
            if not standalone_mode:
                raise _for_callers(error) from error
            typer.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(1)


def _for_callers(error: Exception) -> Exception:
    """Programs that pass `standalone_mode=False` catch click's exceptions, which typer's own do not inherit from."""
    import click

    if isinstance(error, typer.Abort):
        return click.Abort()
    if isinstance(error, typer.TyperException) and error.exit_code == _WRONG_USAGE:
        return click.UsageError(error.format_message())
    return click.ClickException(printable(str(error)))
