"""Which column is which: by the user's word, by the file's shape, or by its name."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from featuregap_rag.errors import FeatureGapError

from .cells import has_text
from .labels import VERDICTS, Labels
from .literals import unpacked
from .messages import is_chat
from .names import NAMES, Entry, names_of_any_tool, plain, ranked_names, shape_of, spelled
from .paths import ABSENT, follow, steps_of
from .records import Ambiguous, Record, is_missing
from .shapes import COMMON, Shape
from .usage import Usage

# An object's only key is taken for its text, unless it is named like one of these.
_NO_TEXT = re.compile(r"(?:^|_)(?:ids?|url|uri|sources?|score|tokens|error|facts|guidelines|label|correct)$")
# Such as `bot_reply`, but not `has_answer`.
_ANSWER_NAME = re.compile(r"(?!is_|has_)\w+_(?:answer|response|reply|prediction|completion|generation|output)s?")
_MAX_NAMES = 1_000
#: In place of a name, this leaves the field empty.
NO_COLUMN = "-"

Cell = tuple[str, Any]


class Columns:
    """`chosen` maps a field to the user's own name or path for it, and a verdict to their words for it."""

    def __init__(self, chosen: Mapping[str, str] | None = None) -> None:
        chosen = dict(chosen or {})
        if unknown := set(chosen) - {*NAMES, *VERDICTS}:
            raise FeatureGapError(
                f"{min(unknown)!r} is no field; the fields are {', '.join(NAMES)}, "
                f"and a label's words go to {', '.join(VERDICTS)}"
            )
        self.labels = Labels({verdict: chosen.pop(verdict) for verdict in VERDICTS if verdict in chosen})
        self._settled = set(chosen)
        self.chosen = {field: path for field, path in chosen.items() if path != NO_COLUMN}
        self.left_empty = self._settled - set(self.chosen)
        self._steps = {field: steps_of(path) for field, path in self.chosen.items()}
        self.usage = Usage(self._steps.values())
        self.has_outputs = False  # the answers lie in an object of outputs, so an app wrote them
        self._marks: set[str] = set()
        self._take(COMMON)

    def recognise(self, head: Sequence[Record]) -> None:
        """Settle the shape on the first rows, so that a row with fewer columns is read like the others."""
        for record in head:
            self._note_marks(mark for name, value in record.cells for mark in (name, *_keys_under(name, value)))
        in_outputs = {field: plain(path).startswith("output") for field, path in self.chosen.items()}
        is_run = in_outputs.get("answer", False) or not in_outputs.get("references", True)
        self._take(shape_of(self._marks, is_run))
        cells = [cell for record in head for cell in self._opened(record) if not is_missing(cell[1], record.is_text)]
        taken = {self._ranked.get(plain(name), ("",))[0] for name, _ in cells} | self._settled
        self.has_outputs = any("." in name and self._ranked.get(plain(name), ("",))[0] == "answer" for name, _ in cells)
        sides = {"question": self.shape.inputs, "answer": self.shape.outputs, "references": self.shape.expected}
        for field in sides.keys() - taken:
            inside = [cell for cell in cells if plain(cell[0].rpartition(".")[0]) in sides[field].split()]
            names = {name for name, _ in inside if plain(name) not in self._ranked}
            if len(names) != 1:
                continue
            name = names.pop()
            if not _NO_TEXT.search(plain(name)):
                self._ranked[plain(name)] = (field, 0)
                self.usage.guesses[field] = name

    def check_roles(self, source: str) -> None:
        """After the last row, raise if a column could be the answer or the reference, and the user has not said."""
        reference = self.usage.fields.get("references", "")
        if self.shape.is_dataset and plain(reference).startswith("output") and "references" not in self.chosen:
            choice = f"--column answer={reference} if an app wrote it, or --column references={reference}"
            if not shape_of(self._marks).is_dataset:
                raise FeatureGapError(f"{source} starts like a dataset and goes on like an app's run; add {choice}")
            if self.shape.is_ambiguous:
                raise FeatureGapError(f"{source}: {reference!r} could be the answer or the reference; add {choice}")
        rivals = [name for name in self.usage.unused() if _could_be_an_apps_answer(name)]
        if not rivals or "answer" in self._settled:
            return
        rival = shlex.quote(rivals[0])
        answer = self.usage.fields.get("answer", "")
        if not answer:
            raise FeatureGapError(
                f"{source}: {rivals[0]!r} could be your app's answer; add --column answer={rival}, "
                f"or --column answer={NO_COLUMN} to have the local model answer"
            )
        if plain(answer) == "answer" and not (reference or "references" in self._settled):
            raise FeatureGapError(
                f"{source}: beside {rivals[0]!r}, {answer!r} could be the answer or the reference; add --column "
                f"answer={answer}, or --column answer={rival} --column references={answer}"
            )

    def in_header(self, name: str) -> str | None:
        """Return the field that a column of this name holds in any tool's export."""
        return self.field_of(name) or names_of_any_tool().get(plain(name))

    def field_of(self, name: str) -> str | None:
        """Also for a column that the field lies inside, or that lies inside an object of inputs."""
        key = plain(name)
        for field, steps in self._steps.items():
            if any(key == plain(".".join(steps[:taken])) for taken in range(1, len(steps) + 1)):
                return field
        if key in self._ranked:
            return self._ranked[key][0]
        return "question" if plain(name.rpartition(".")[0]) == "input" and "question" not in self.chosen else None

    def is_free(self, name: str) -> bool:
        return plain(name) not in map(plain, self.chosen.values())

    def pick(self, record: Record) -> dict[str, Cell]:
        """For each field that has a column: that column's name and its value, None if it is missing."""
        self._note_marks(name for name, _ in record.cells)
        cells = list(self._opened(record))
        found: dict[str, list[tuple[bool, int, str, Any]]] = {}
        for name, value in cells:
            if entry := self._ranked.get(plain(name)):
                missing = is_missing(value, record.is_text)
                found.setdefault(entry[0], []).append((missing, entry[1], name.strip(), None if missing else value))
        self.usage.see(record, cells, found)
        picked = {field: _best(field, options) for field, options in found.items()}
        for field, steps in self._steps.items():
            value = follow(record.cells, steps)
            _, picked_value = picked.get(field, ("", None))
            if value is not ABSENT and picked_value is None:
                picked[field] = (self.chosen[field], None if is_missing(value, record.is_text) else value)
        self.usage.use(picked)
        return picked

    def _take(self, shape: Shape) -> None:
        self.shape = shape
        self._objects = {*shape.inputs.split(), *shape.outputs.split(), *shape.expected.split(), "metadata"}
        self._ranked: dict[str, Entry] = {k: v for k, v in ranked_names(shape).items() if v[0] not in self._settled}
        self._ranked |= {plain(name): (field, 0) for field, name in self.chosen.items()}

    def _note_marks(self, names: Iterable[str]) -> None:
        if len(self._marks) < _MAX_NAMES:
            self._marks.update(map(spelled, names))

    def _opened(self, record: Record) -> Iterator[Cell]:
        for name, value in record.cells:
            if self.shape.quotes_text and isinstance(value, str) and value.startswith('"'):
                with suppress(ValueError):
                    value = json.loads(value)
            yield from self._open(name, value, is_top=True)

    def _open(self, name: str, value: Any, is_top: bool = False) -> Iterator[Cell]:
        """An object gives a cell for each key, such as `inputs.question`, unless it is a field's value itself."""
        key = plain(name)
        if key == "input_args" and isinstance(value, list) and "question" not in self.chosen:
            value = [argument for argument in value if isinstance(argument, str) or is_chat(argument)] or None
        is_object = key in self._objects and self.is_free(name)
        inner = unpacked(value, lists=False) if is_object else value
        if not isinstance(inner, dict) or (is_top and key == "score") or (not is_object and self._takes(name, inner)):
            yield name, value
            return
        cells = [cell for child, item in inner.items() for cell in self._open(f"{name}.{child}", item)]
        is_known = len(cells) < 2 or any(plain(path) in self._ranked for path, _ in cells)
        if key in ("expected_output", "reference") and isinstance(value, str) and not is_known:
            yield name, value  # what a structured answer should be
            return
        if key == "metadata":
            yield name, value
        yield from cells

    def _takes(self, name: str, value: dict[str, Any]) -> bool:
        field = self._ranked.get(plain(name), ("",))[0]
        if field == "references" and self.is_free(name):
            return has_text(value)
        return field not in ("", "id", "group", "writer", "correct") or not self.is_free(name)


def _keys_under(name: str, value: Any) -> list[str]:
    value = unpacked(value) if len(name) < 200 else None
    first = value[0] if isinstance(value, list) and value else value
    return [f"{name}.{key}" for key in first] if isinstance(first, dict) else []


def _best(field: str, options: list[tuple[bool, int, str, Any]]) -> Cell:
    best, *others = sorted(options, key=lambda option: option[:2])
    if rival := next((other for other in others if other[:2] == best[:2] and other[3] != best[3]), None):
        raise Ambiguous(f"{best[2]!r} and {rival[2]!r} could each be the {field}; choose with --column {field}=NAME")
    return best[2:]


def _could_be_an_apps_answer(name: str) -> bool:
    """Many datasets call their reference `answer`, but none calls it `response` or `prediction`."""
    if plain(name) in " ".join(NAMES["answer"][1:]).split():
        return True
    return bool(_ANSWER_NAME.fullmatch(spelled(name)))
