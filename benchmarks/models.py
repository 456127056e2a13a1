"""Graded readings of the public rows, through the product's own code and cache."""

from collections.abc import Sequence
from functools import cache
from pathlib import PurePath
from typing import Any

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.graders import Grader, make_grader
from featuregap_rag.calibrate.readings.curriculum import PracticeExamples, own_sources, read_practice
from featuregap_rag.calibrate.readings.examples import Example, make_examples
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.reader import Reader
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import SHIPPED, load_probe, shipped_probe
from featuregap_rag.score import Writer
from featuregap_rag.text.prompts.prompt import DEFAULT_TEMPLATE, Template

from .workers import ParallelReader

Rows = Sequence[dict[str, Any]]

DEFAULT = "ibm-granite/granite-4.0-350m"
OLMO = "allenai/OLMo-2-0425-1B-Instruct"
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MEDIUM = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE = "HuggingFaceTB/SmolLM3-3B"

_cached_reader = cache(ParallelReader)


def folder_of(model: str) -> str:
    """Return the name of the folder that holds the model's results."""
    return PurePath(model).name.casefold()


def reader_of(model: str, dtype: str | None = None) -> Reader:
    return _cached_reader(model, dtype)


def shipped(model: str, method: Method = "auto", writer: Writer = "self") -> Probe:
    """Return the probe that ships for the model, or else the prior."""
    probe = shipped_probe(reader_of(model).facts.fingerprint, method, writer)
    assert probe is not None
    return probe


def prior() -> Probe:
    """Return the probe for the own answers of a model that has none."""
    return load_probe(SHIPPED / "prior-auto-self")


def framing_of(reader: Reader) -> Framing:
    """Return the framing of the shipped probe for the model's own answers."""
    return Framing.of(shipped_probe(reader.facts.fingerprint, "auto", "self"))


def graded(reader: Reader, rows: Rows, grader: Grader) -> list[Example]:
    """Return the rows' graded readings. Answers that decline have no label, and are left out."""
    return make_examples(read_rows(rows), reader, framing_of(reader), grader)[0]


def sources_of(model: str) -> tuple[str, ...]:
    """Return the signals to read: all but `attention`, which is slow and which no shipped probe reads."""
    return *own_sources(reader_of(model).facts.depth), "states"


def examples_of(model: str, rows: Rows, grader: str = "match", template: Template = DEFAULT_TEMPLATE) -> list[Example]:
    """Return the graded readings of the model's answers to the rows, under this template."""
    framing = Framing(template, checker=shipped(model).checker)
    return make_examples(read_rows(rows), reader_of(model), framing, make_grader(grader), sources_of(model))[0]


@cache
def practice_of(model: str, share: float) -> PracticeExamples:
    """Return the model's readings of this share of the practice set."""
    return read_practice(reader_of(model), Framing(), make_grader("match"), share)
