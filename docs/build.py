"""Writes the API reference from the docstrings, and the README's picture from a real score: `make docs`."""

import inspect
import io
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from rich.console import Console

from featuregap_rag import Scorer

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
_RETURNED = {"": ("score.Sentence", "score.Source", "backends.protocol.Reply", "backends.protocol.ReadAhead")}

# An invented ferry company.
_QUESTION = "When was the Curlew built, and how many passengers does it carry?"
_PASSAGES = ["The Avocet carries 220 passengers.", "The Curlew was built in 1998. It carries 140 passengers."]
_ANSWER = "Happy to help!\nThe Curlew was built in 1998 [2].\nIt carries 310 passengers [2]."


def reference() -> str:
    parts = ["# API reference", "Made from the docstrings by `make docs`. What is not listed here may change."]
    for name in MODULES:
        module = import_module(f"featuregap_rag{name}")
        returned = (path.rpartition(".") for path in _RETURNED.get(name, ()))
        members = [getattr(module, each) for each in module.__all__]
        members += [getattr(import_module(f"featuregap_rag.{home}"), each) for home, _, each in returned]
        parts += [f"## `{module.__name__}`", inspect.getdoc(module) or ""]
        parts += [part for member in members for part in _described(member)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _described(member: Any) -> Iterator[str]:
    yield from (f"### `{member.__name__}`", _signature(member), inspect.cleandoc(member.__doc__ or ""))
    for name, attribute in vars(member).items() if inspect.isclass(member) else ():
        function = getattr(attribute, "fget", None) or getattr(attribute, "__func__", attribute)
        if inspect.isfunction(function) and function.__doc__ and not name.startswith("_"):
            call = "" if isinstance(attribute, property) else _parameters(function)
            yield f"**`{member.__name__}.{name}{call}`**  \n{inspect.cleandoc(function.__doc__)}"


def _signature(member: Any) -> str:
    if inspect.isclass(member) and issubclass(member, BaseModel):
        fields = ((name, member.model_fields.get(name)) for name in inspect.get_annotations(member))
        shown = (name if each.is_required() else f"{name}={each.default!r}" for name, each in fields if each)
        return f"Fields: {', '.join(f'`{each}`' for each in shown)}."
    function = vars(member).get("__init__") if inspect.isclass(member) else member
    is_built_by_users = function and member is not Scorer
    return f"`{member.__name__}{_parameters(function)}`" if is_built_by_users else ""


def _parameters(function: Any) -> str:
    own = (each for name, each in inspect.signature(function).parameters.items() if name not in ("self", "cls"))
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
