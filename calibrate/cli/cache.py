"""`featuregap cache`."""

from typing import Annotated

import typer


def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete it.")] = False) -> None:
    """Say where answers and readings are cached. The cache holds your text."""
    from ..readings.cache import cache_path, clear_cache

    if clear:
        clear_cache()
    path = cache_path()
    typer.echo(f"{path}: {f'{path.stat().st_size / 1e6:.1f} MB' if path.exists() else 'empty'}")
