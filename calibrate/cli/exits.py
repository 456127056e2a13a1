"""How a command ends: 1 for an error or Ctrl-C, 2 for wrong usage, 3 for a failed check."""

from typing import Any

import typer
from typer.core import TyperGroup

from featuregap_rag.errors import FeatureGapError

from ..terminal import printable

#: The command ran well and its check failed: a bar was missed, or traffic has drifted.
CHECK_FAILED = 3


class Commands(TyperGroup):
    """Ends a command that meets bad input with one line, and no traceback."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as error:  # typer alone would exit with 130
            typer.echo(err=True)
            raise typer.Abort from error
        except BrokenPipeError:  # as in `| head`, which typer ends quietly
            raise
        except (FeatureGapError, OSError) as error:
            typer.echo(f"Error: {printable(str(error))}", err=True)
            raise typer.Exit(1) from error
