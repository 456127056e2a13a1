"""Text that remembers where in an answer each of its characters came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from ..words import Span

ADDED = -1  # the origin of a character that is read with a claim but is no part of it, such as a column's header


@dataclass(frozen=True)
class Excerpt:
    text: str = ""
    origins: tuple[int, ...] = ()

    @classmethod
    def whole(cls, answer: str) -> "Excerpt":
        return cls(answer, tuple(range(len(answer))))

    @classmethod
    def added(cls, text: str) -> "Excerpt":
        return cls(text, (ADDED,) * len(text))

    @classmethod
    def join(cls, parts: Iterable["Excerpt"]) -> "Excerpt":
        parts = list(parts)
        return cls("".join(part.text for part in parts), tuple(chain.from_iterable(part.origins for part in parts)))

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, part: slice) -> "Excerpt":
        return Excerpt(self.text[part], self.origins[part])

    def __add__(self, other: "Excerpt") -> "Excerpt":
        return Excerpt.join([self, other])

    def strip(self) -> "Excerpt":
        return self[len(self) - len(self.text.lstrip()) : len(self.text.rstrip())]

    def without(self, spans: Iterable[Span]) -> "Excerpt":
        """The spans come in order, and may overlap."""
        kept, position = [], 0
        for start, end in spans:
            kept.append(self[position:start])
            position = max(position, end)
        return Excerpt.join([*kept, self[position:]])

    def without_matches(self, pattern: re.Pattern[str]) -> "Excerpt":
        return self.without(match.span() for match in pattern.finditer(self.text))

    @property
    def span(self) -> Span | None:
        """In the answer; None if every character was added."""
        own = [origin for origin in self.origins if origin != ADDED]
        return (min(own), max(own) + 1) if own else None
