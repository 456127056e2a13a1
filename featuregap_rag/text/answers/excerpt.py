"""Text that remembers where in an answer each of its characters came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from ..words import Span

ADDED = -1  # the origin of a character that is read with a claim but is no part of it, such as a column's header


@dataclass(frozen=True)
class Excerpt:
    """It is sliced, added and stripped as a string is."""

    text: str = ""
    origins: tuple[int, ...] = ()  # each character's index in the answer, or `ADDED`

    @classmethod
    def whole(cls, answer: str) -> "Excerpt":
        """Return all of an answer."""
        return cls(answer, tuple(range(len(answer))))

    @classmethod
    def added(cls, text: str) -> "Excerpt":
        """Return text that has no place in the answer."""
        return cls(text, (ADDED,) * len(text))

    @classmethod
    def join(cls, parts: Iterable["Excerpt"]) -> "Excerpt":
        """Return the parts as one, with nothing between them."""
        parts = list(parts)
        text = "".join(part.text for part in parts)
        origins = tuple(chain.from_iterable(part.origins for part in parts))
        return cls(text, origins)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, part: slice) -> "Excerpt":
        return Excerpt(self.text[part], self.origins[part])

    def __add__(self, other: "Excerpt") -> "Excerpt":
        return Excerpt.join([self, other])

    def strip(self) -> "Excerpt":
        """Return it without white space at either end."""
        start = len(self) - len(self.text.lstrip())
        end = len(self.text.rstrip())
        return self[start:end]

    def without(self, spans: Iterable[Span]) -> "Excerpt":
        """Return it with these spans of its own text cut out. They come in order, and may overlap."""
        kept = []
        position = 0
        for start, end in spans:
            kept.append(self[position:start])
            position = max(position, end)
        kept.append(self[position:])
        return Excerpt.join(kept)

    def without_matches(self, pattern: re.Pattern[str]) -> "Excerpt":
        """Return it with every match of the pattern cut out."""
        return self.without(match.span() for match in pattern.finditer(self.text))

    @property
    def span(self) -> Span | None:
        """Where it stands in the answer; None if every character was added."""
        origins = [origin for origin in self.origins if origin != ADDED]
        if not origins:
            return None
        return min(origins), max(origins) + 1
