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
# Users construct these, so their fields are shown as a call.
_SETTINGS = {"Policy", "Sampling", "ChatFeatureGap", "FeatureGapLLM", "FeatureGapPostprocessor"}
# A guide explains these, so only the first paragraph of their docstrings is shown.
_IN_GUIDES = {
    "ChatFeatureGap",
    "FeatureGapCallback",
    "FeatureGapLLM",
    "FeatureGapPostprocessor",
    "Policy",
    "chat",
    "load",
    "pretrain",
    "read_ahead",
    "score",
    "with_judge",
}

# An invented ferry company.
_QUESTION = "When was the Curlew built, and how many passengers does it carry?"
_PASSAGES = ["The Avocet carries 220 passengers.", "The Curlew was built in 1998. It carries 140 passengers."]
_ANSWER = "Happy to help!\nThe Curlew was built in 1998 [2].\nIt carries 310 passengers [2]."


def reference() -> str:
    """Return the API reference. It is read from our own source, so that no library's base class or version shows."""
    parts = ["# API reference", "Made from the docstrings by `make docs`. What is not listed here may change."]
    for name in MODULES:
        module = import_module(f"featuregap_rag{name}")
        members = [getattr(module, public_name) for public_name in module.__all__]
        members += [resolve_name(f"featuregap_rag.{path}") for path in _VALUES.get(name, "").split()]
        parts.append(f"## `{module.__name__}`")
        for member in members:
            parts += _described(member)
    parts += ["## Arguments of every adapter", inspect.getdoc(Setup)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _described(member: Any) -> Iterator[str]:
    """Yield the paragraphs on one public function or class."""
    source = inspect.getsource(member)
    node = ast.parse(source).body[0]
    yield f"### `{node.name}`"
    if not isinstance(node, ast.ClassDef):
        yield f"`{node.name}{_call(member, node)}`"
        yield _docstring(node)
        return

    fields = []
    methods = {}
    for item in node.body:
        if isinstance(item, ast.AnnAssign):
            name = item.target.id
            if not name.startswith("_") and f"{node.name}.{name}" not in _INTERNAL:
                fields.append(item)
        elif isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef) and f"{node.name}.{item.name}" not in _INTERNAL:
            methods[item.name] = item

    if "__init__" in methods:
        yield f"`{node.name}{_parameters(member.__init__)}`"
    if node.name in _SETTINGS:
        arguments = ", ".join(_argument(member, field.target.id) for field in fields)
        yield f"`{node.name}({arguments})`"
        fields = [field for field in fields if _comment(field, source)]
    yield _docstring(node)
    yield "\n".join(_field(field, source) for field in fields)
    yield from _methods(member, methods)


def _methods(owner: type, methods: dict[str, ast.FunctionDef | ast.AsyncFunctionDef]) -> Iterator[str]:
    """Yield a paragraph for each public method that has a docstring, and one that names their async forms."""
    async_forms = []
    for name, node in methods.items():
        if name.startswith("_") or not _docstring(node):
            continue
        if name.startswith("a") and name[1:] in methods:
            async_forms.append(f"`{name}`")
        else:
            yield f"**`{owner.__name__}.{name}{_call(getattr(owner, name), node)}`**\\\n{_docstring(node)}"
    if async_forms:
        yield f"Async forms: {', '.join(async_forms)}."


def _docstring(node: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    docstring = ast.get_docstring(node) or ""
    if node.name in _IN_GUIDES:
        return docstring.partition("\n\n")[0]
    return docstring


def _argument(model: Any, name: str) -> str:
    """Return a field of a Pydantic model as an argument, with its default if it has one."""
    field = model.model_fields[name]
    if field.is_required():
        return name
    return f"{name}={field.default!r}"


def _comment(node: ast.AnnAssign, source: str) -> str:
    """Return the comment at the end of a field's line, which describes it."""
    return source.splitlines()[node.end_lineno - 1].partition("  # ")[2]


def _field(node: ast.AnnAssign, source: str) -> str:
    """Return the list item for a field, with its type and its comment."""
    line = f"- `{node.target.id}: {ast.unparse(node.annotation)}`"
    comment = _comment(node, source)
    if comment:
        return f"{line}: {comment}"
    return line


def _call(function: Any, node: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """Return what follows a function's name: its parameters and result, or only the type of a property."""
    gives = ast.unparse(node.returns).strip("'")
    if isinstance(function, property):
        return f": {gives}"
    return f"{_parameters(function)} -> {gives}"


def _parameters(function: Any) -> str:
    """Return the function's parameters in brackets, without `self` and without annotations."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(parameters))


def picture() -> str:
    """Return an SVG of the default model's score of the invented example."""
    console = Console(record=True, width=100, file=io.StringIO())
    console.print(f"{_QUESTION}\n", style="bold", highlight=False)
    console.print(Scorer.load(dtype="float32").score(_QUESTION, _PASSAGES, _ANSWER))
    drawn = console.export_svg(title="An invented example, scored by the default model", unique_id="score")
    return re.sub(r"\s*@font-face \{.*?\}", "", drawn, flags=re.DOTALL)  # they would be fetched from elsewhere


if __name__ == "__main__":
    (DOCS / "api.md").write_text(reference(), encoding="utf-8")
    if "--no-picture" not in sys.argv:
        (DOCS / "flagged.svg").write_text(picture(), encoding="utf-8")
