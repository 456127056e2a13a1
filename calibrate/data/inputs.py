"""What a user hands over beside the rows: the app's prompt and its retriever."""

import asyncio
import importlib
import inspect
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, redirect_stdout
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from featuregap_rag.errors import FeatureGapError, describe
from featuregap_rag.retrieval import as_search
from featuregap_rag.text.passages import passages_of
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Template

from ..progress import progress_bar
from .files import list_faults
from .files.text_files import open_text
from .rows import Row

#: The template's text, its chat messages, or the path of a file with either.
PromptSource = str | os.PathLike[str] | Sequence[Mapping[str, str]]

_ROLES = {"human": "user", "ai": "assistant"}  # LangChain's names


def read_template(prompt: PromptSource | None) -> Template:
    if prompt is None:
        return DEFAULT_TEMPLATE
    try:
        if isinstance(prompt, os.PathLike) or (isinstance(prompt, str) and "{" not in prompt):
            with open_text(Path(prompt)) as file:
                text = file.read().replace("\r\n", "\n")
            prompt = json.loads(text) if Path(prompt).suffix.casefold() == ".json" else text
        if isinstance(prompt, str):
            return Template.from_text(prompt)
        turns = [{**turn, "role": _ROLES.get(turn["role"], turn["role"])} for turn in prompt or []]
        return Template.model_validate({"messages": turns})
    except ValidationError as error:
        raise FeatureGapError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    except (OSError, ValueError, RecursionError) as error:
        raise FeatureGapError(f"cannot read the prompt: {describe(error)}") from error
    except (TypeError, KeyError):
        raise FeatureGapError("a prompt's messages must be a list of objects, each with a role and content") from None


def with_passages(rows: Sequence[Row], retriever: Any, source: str) -> list[Row]:
    """Fetch passages for the rows that have none. An answer that was given with its passages keeps them."""
    if retriever is None:
        return list(rows)
    found = {}
    faults = []
    lacking = [row for row in rows if not row.context]
    loop = asyncio.Runner()  # starts only if the retriever is async
    with redirect_stdout(sys.stderr), closing(loop):  # the app's prints are not our results
        search = as_search(_import(retriever) if isinstance(retriever, str) else retriever)
        with progress_bar("Retrieving", len(lacking)) as advance:
            for row in lacking:
                try:
                    passages = search(row.question)
                    found[row.number] = passages_of(loop.run(passages) if inspect.iscoroutine(passages) else passages)
                except Exception as error:
                    faults.append((row.place, f"the retriever failed: {describe(error)[:300]}"))
                advance(1)
    if faults:
        raise list_faults(source, faults)
    return [replace(row, context=found[row.number], sources=None) if row.number in found else row for row in rows]


def _import(spec: str) -> Any:
    module, _, name = spec.rpartition(":")
    if not (module and name):
        raise FeatureGapError(f"name the retriever as module:name, such as app:retriever, not {spec!r}")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder = Path(module).resolve().parent
        module = Path(module).stem
    sys.path.insert(0, str(folder))  # a console script does not look in the working folder
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise FeatureGapError(f"cannot load the retriever {spec}: {describe(error)[:300]}") from error
