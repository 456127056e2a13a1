"""What was made of a file's columns, so that none is dropped or guessed at in silence."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .names import NAMES, plain
from .records import Record, is_missing

_TELLING = (
    "answer answers response responses output prediction predictions predicted completion generation generated reply "
    "result reference references truth truths groundtruth gold golden gt expected expectations target targets ideal "
    "solution label labels verdict correct correctness incorrect wrong grade judgement judgment rating hallucinated "
    "hallucination success passed feedback annotation annotations history faults"
)
# As a name's last word, these make it a fact about an answer or a label, and not one itself.
_ABOUT = (
    "id ids by time ms tokens count cost price length latency model score threshold reason rationale explanation "
    "relevancy relevance similarity tools context contexts type"
)
_MAX_NAMES = 1_000
_MAX_SHOWN = 30


class Usage:
    def __init__(self, paths: Iterable[Sequence[str]]) -> None:
        self.names: dict[str, None] = {}  # all that were seen, in order
        self.offered: set[str] = set()  # the fields that have a column, even an empty one
        self.fields: dict[str, str] = {}  # the first column that filled each field
        self.guesses: dict[str, str] = {}  # likewise, where only its place says so
        self.passed_over: set[str] = set()  # lists of rows that were not read
        self._used: set[str] = set()
        # A column that one of the user's paths leads into is in use, though its other keys may not be.
        self._entered = {plain(".".join(steps[:taken])) for steps in paths for taken in range(1, len(steps))}
        self._filled: dict[str, None] = {}
        self._unreadable: dict[str, str] = {}

    def see(self, record: Record, cells: Sequence[tuple[str, Any]], fields: Iterable[str]) -> None:
        self.offered.update(fields)
        if len(self.names) < _MAX_NAMES:
            named = [(name.strip(), value) for name, value in cells if name.strip()]
            self.names |= dict.fromkeys(name for name, _ in named)
            if "log_format" not in self.names:  # our own logs hold nothing to warn of
                filled = (name for name, value in named if _is_filled(value, record.is_text))
                self._filled |= dict.fromkeys(filled)

    def use(self, picked: Mapping[str, tuple[str, Any]]) -> None:
        self.offered.update(picked)
        for field, (name, value) in picked.items():
            if value is not None:
                self.fields.setdefault(field, name)
                self._used.add(plain(name))

    def note_unreadable(self, name: str, cause: str) -> None:
        self._unreadable.setdefault(name, cause)

    def warnings(self, bookkeeping: Sequence[str]) -> list[str]:
        """Return what may mean that the file is misread. Columns inside the `bookkeeping` objects never do."""
        found = [
            f"{name!r} is taken for the {field}; if it is something else, say so with --column FIELD=NAME"
            for field, name in self.guesses.items()
        ]
        found += [f"{name!r} is not used: it {why}" for name, why in self._unreadable.items() if _is_telling(name)]
        found += [f"the rows in {name!r} are not read" for name in sorted(self.passed_over)]
        unused = [name for name in self.unused() if plain(name.partition(".")[0]) not in bookkeeping]
        telling = list(filter(_is_telling, unused))
        if telling:
            found.append(
                f"unused columns that may hold an answer, a reference or a label: {_listed(telling)}; "
                "to use one, add --column answer=NAME, references=NAME or correct=NAME"
            )
        return found

    def remarks(self) -> list[str]:
        others = [name for name in (*self.unused(), *self._unreadable) if not _is_telling(name)]
        return [f"unused columns: {_listed(others)}"] if others else []

    def unused(self) -> list[str]:
        rest = (name for name in self._filled if plain(name) not in self._entered)
        return [name for name in rest if plain(name) not in self._used and not self._is_kept_whole(name)]

    def _is_kept_whole(self, name: str) -> bool:
        """Metadata is kept, but an answer or a reference that lies only there is of no use."""
        whole, _, key = name.partition(".")
        lacking = (NAMES[field] for field in ("answer", "references") if field not in self.fields)
        return plain(whole) in self._used and plain(key) not in " ".join(map(" ".join, lacking)).split()


def _is_filled(value: Any, is_text: bool) -> bool:
    if isinstance(value, list):
        return bool(value)
    return not is_missing(value, is_text) and not (isinstance(value, str) and value == "[]")


def _is_telling(name: str) -> bool:
    words = plain(name).split("_")
    return words[-1] not in _ABOUT.split() and not set(words).isdisjoint(_TELLING.split())


def _listed(names: Iterable[str]) -> str:
    shown = [repr(name[:60]) for name in names]
    more = f" and {len(shown) - _MAX_SHOWN} more" if len(shown) > _MAX_SHOWN else ""
    return ", ".join(shown[:_MAX_SHOWN]) + more
