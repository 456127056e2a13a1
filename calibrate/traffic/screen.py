"""The labelling screen: one key a row."""

import sys

import typer
from rich.console import Console
from rich.text import Text

from featuregap_rag import display

from ..data.rows import Row
from ..terminal import printable
from .labelling import Judgement, Labelling, background_of, sentences_of

_VERDICTS = {"y": True, "n": False, "s": None}
_SAID = {True: "right", False: "wrong", None: "skipped"}
_MARKS = "123456789abcdefghijklmoprtvwxz"  # a key for each sentence


def run_screen(labelling: Labelling) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    note = ""
    marked = set[int]()
    last = None
    while True:
        offer = next(iter(labelling.offers(1)), None)
        count = len(sentences_of(offer)) if offer else 0
        marks = _MARKS[:count] if count > 1 else ""
        console.clear()
        if last:
            _show_score(console, last)
        if offer:
            _show(console, offer, marks, marked)
        tally = f"{labelling.count(True)} right, {labelling.count(False)} wrong, {labelling.left} left."
        console.print(f"{tally} {note}", style="dim")
        marking = f"[{marks[0]}-{marks[-1]}] mark a wrong sentence, then n  " if marks else ""
        console.print(f"[y] right  [n] wrong  {marking}[s] skip" if offer else "All done.", " [u] undo  [q] quit")
        key = _read_key([*_VERDICTS, *marks, "u"])
        if key == "q":
            return
        if key in marks:
            marked ^= {marks.index(key)}
            continue
        if key == "u":
            note = "Undone." if labelling.labels else "There is nothing to undo."
            labelling.undo()
            last = None
        elif offer:
            labelling.give([Judgement(offer, _VERDICTS[key], marked)])
            note = f"Last: {_SAID[_VERDICTS[key]]}."
            last = None if key == "s" else offer
        marked = set()


def _show(console: Console, row: Row, marks: str, marked: set[int]) -> None:
    """The passages come first: if the screen overflows, the question and the answer are still on it."""
    passages = row.context or []
    answer = row.answer or ""
    sources = (f" ({source})" if source else "" for source in row.sources or [None] * len(passages))
    texts = {f"Passage {at}{source}": text for at, (source, text) in enumerate(zip(sources, passages, strict=True), 1)}
    for title, text in (texts | background_of(row) | {"Question": row.question, "Answer": answer}).items():
        console.print(Text.assemble((printable(title), "bold"), f"\n{printable(text)}\n"))
    for at, (key, (start, end)) in enumerate(zip(marks, sentences_of(row), strict=False)):
        sign, style = (" wrong:", "red") if at in marked else ("", None)
        console.print(f"[{key}]{sign} {printable(answer[start:end])}", style=style)


def _show_score(console: Console, row: Row) -> None:
    """Of the row that was just judged: a score that is seen first would sway the label."""
    if row.score:
        console.rule("How the last answer was scored", style="dim")
        console.print(display.terminal(row.score, row.context), soft_wrap=False)
        console.rule(style="dim")


def _read_key(known: list[str]) -> str:
    while True:
        try:
            key = (typer.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).casefold() or "q"
        except (KeyboardInterrupt, EOFError):
            return "q"
        if key in (*known, "q"):
            return key
