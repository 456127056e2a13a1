"""Writes the API reference from the docstrings, and the README's picture from a real score: `make docs`."""

import ast
import inspect
import io
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rich.console import Console

from featuregap_rag import Scorer
from featuregap_rag.integrations.draft import Setup

DOCS = Path(__file__).parent
MODULES = (
    "",
    ".retrieval",
    ".display",
    ".calibrate",
    ".integrations.langchain",
    ".integrations.llama_index",
    ".integrations.server",
)
# What the public names take or give, though users never import it.
_VALUES = {
    "": "log.Log score.Sentence score.Source sampling.Sampling backends.protocol.Reply backends.protocol.ReadAhead "
    "backends.protocol.ScorerInfo",
    ".calibrate": "calibrate.calibration.Calibration",
    ".integrations.langchain": "integrations.sources.Sourced",
}
_INTERNAL = {"Scorer.__init__", "ScorerInfo.prompt_in", "ScorerInfo.template"}

# An invented ferry company.
_QUESTION = "When was the Curlew built, and how many passengers does it carry?"
_PASSAGES = ["The Avocet carries 220 passengers.", "The Curlew was built in 1998. It carries 140 passengers."]
_ANSWER = "Happy to help!\nThe Curlew was built in 1998 [2].\nIt carries 310 passengers [2]."


def reference() -> str:
    """Read from our own source, so that no library's base class or version shows in it."""
    modules = [import_module(f"featuregap_rag{name}") for name in MODULES]
    parts = ["# API reference", "Made from the docstrings by `make docs`. What is not listed here may change."]
    parts.append("\n".join(f"- [`{each.__name__}`](#{each.__name__.replace('.', '')})" for each in modules))
    for name, module in zip(MODULES, modules, strict=True):
        members = [getattr(module, each) for each in module.__all__]
        members += [resolve_name(f"featuregap_rag.{path}") for path in _VALUES.get(name, "").split()]
        parts += [f"## `{module.__name__}`", inspect.getdoc(module)]
        parts += [part for member in members for part in _described(member)]
    parts += ["## Arguments of every adapter", inspect.getdoc(Setup)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _described(member: Any) -> Iterator[str | None]:
    source = inspect.getsource(member)
    node = ast.parse(source).body[0]
    yield f"### `{node.name}`"
    if not isinstance(node, ast.ClassDef):
        yield from (f"`{node.name}{_call(member, node)}`", ast.get_docstring(node))
        return
    named = {each.target.id: each for each in node.body if isinstance(each, ast.AnnAssign)}
    named |= {each.name: each for each in node.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)}
    named = {name: each for name, each in named.items() if f"{node.name}.{name}" not in _INTERNAL}
    if "__init__" in named:
        yield f"`{node.name}{_parameters(member.__init__)}`"
    yield ast.get_docstring(node)
    public = [each for name, each in named.items() if not name.startswith("_")]
    yield "\n".join(_field(member, each, source) for each in public if isinstance(each, ast.AnnAssign))
    for each in public:
        if not isinstance(each, ast.AnnAssign) and (text := ast.get_docstring(each)):
            kind = "async " * isinstance(each, ast.AsyncFunctionDef)
            yield f"**`{kind}{node.name}.{each.name}{_call(getattr(member, each.name), each)}`**\\\n{text}"


def _field(owner: type, node: ast.AnnAssign, source: str) -> str:
    """A field is described by the comment at the end of its line."""
    name, field = node.target.id, getattr(owner, "model_fields", {}).get(node.target.id)
    default = "" if field is None or field.is_required() else f" = {field.default!r}"
    comment = source.splitlines()[node.end_lineno - 1].partition("  # ")[2]
    return f"- `{name}: {ast.unparse(node.annotation)}{default}`" + f": {comment}" * bool(comment)


def _call(function: Any, node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    gives = ast.unparse(node.returns).strip("'")
    return f": {gives}" if isinstance(function, property) else f"{_parameters(function)} -> {gives}"


def _parameters(function: Any) -> str:
    own = (each for name, each in inspect.signature(function).parameters.items() if name != "self")
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in own]))


def picture() -> str:
    console = Console(record=True, width=100, file=io.StringIO())
    console.print(f"{_QUESTION}\n", style="bold", highlight=False)
    console.print(Scorer.load(dtype="float32").score(_QUESTION, _PASSAGES, _ANSWER))
    drawn = console.export_svg(title="An invented example, scored by the default model", unique_id="score")
    return re.sub(r"\s*@font-face \{.*?\}", "", drawn, flags=re.DOTALL)  # they would be fetched from elsewhere


if __name__ == "__main__":
    (DOCS / "api.md").write_text(reference(), encoding="utf-8")
    if "--no-picture" not in sys.argv:
        (DOCS / "flagged.svg").write_text(picture(), encoding="utf-8")
