"""A score drawn for a person: each claim by its verdict, its doubtful words marked, and its evidence beside it."""

from .page import html
from .text import terminal

__all__ = ["html", "terminal"]
