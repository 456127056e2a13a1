"""Fills the HTML templates. Users' text enters a page only through their escaping, or the display's."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..terminal import printable


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["excerpt"] = excerpt
    return environment.get_template(template).render(**values)


def excerpt(text: object, limit: int = 600) -> str:
    """Return the text's start, with no character that acts on a screen."""
    whole = str(text)
    if len(whole) > limit:
        whole = f"{whole[:limit]}… ({len(whole) - limit:,} more characters)"
    return printable(whole)
