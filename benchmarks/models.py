"""Graded readings of the public rows, through the product's own code and cache."""

from collections.abc import Sequence
from functools import cache
from pathlib import PurePath
from typing import Any

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.graders import Grader, make_grader
from featuregap_rag.calibrate.readings.examples import Example, make_examples, read_answers
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.calibrate.readings.reader import Reader
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import shipped_probe
from featuregap_rag.score import Writer
from featuregap_rag.signals import claims
from featuregap_rag.signals.reading import PERPLEXITY, SIGNALS, mean_state_name
from featuregap_rag.signals.states import spread_layers

from .workers import ParallelReader

Rows = Sequence[dict[str, Any]]

DEFAULT = "ibm-granite/granite-4.0-350m"
SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))


def folder_of(model: str) -> str:
    return PurePath(model).name.casefold()


@cache
def reader_of(model: str) -> Reader:
    return ParallelReader(model)


def shipped(model: str, method: Method = "auto", writer: Writer = "self") -> Probe:
    probe = shipped_probe(reader_of(model).facts.fingerprint, method, writer)
    assert probe is not None
    return probe


def framing_of(reader: Reader) -> Framing:
    """As the probe for the model's own answers reads them."""
    return Framing.of(shipped_probe(reader.facts.fingerprint, "auto", "self").info)


def graded(reader: Reader, rows: Rows, grader: Grader) -> list[Example]:
    """Answers that decline have no label, and are left out."""
    return make_examples(read_rows(rows), reader, framing_of(reader), grader)[0]


def examples_of(model: str, rows: Rows, grader: str = "match") -> list[Example]:
    return make_examples(read_rows(rows), reader_of(model), Framing(), make_grader(grader))[0]


def light_sources(model: str) -> tuple[str, ...]:
    """What the probes for other writers read: no attention, and the states of five layers."""
    portable = (name for name, source in SIGNALS.items() if source.is_portable)
    return *portable, PERPLEXITY, *claims.SOURCES, *map(mean_state_name, spread_layers(reader_of(model).facts.depth))


def given_examples(model: str, rows: Sequence[Row]) -> list[Example]:
    return make_examples(rows, reader_of(model), Framing(), make_grader("match"), light_sources(model))[0]


def answers_of(model: str, rows: Rows) -> list[str]:
    return [each.answer for each in read_answers(read_rows(rows), reader_of(model), Framing())]
