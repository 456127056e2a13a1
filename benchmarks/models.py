"""Graded readings of the public rows, through the product's own code and cache."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from featuregap_rag.calibrate.data.files import read_rows
from featuregap_rag.calibrate.graders import Grader, make_grader
from featuregap_rag.calibrate.readings.examples import Example, make_examples, read_answers
from featuregap_rag.calibrate.readings.extraction import open_reader
from featuregap_rag.calibrate.readings.reader import Reader
from featuregap_rag.probe.probe import Method, Probe
from featuregap_rag.probe.store import shipped_probe
from featuregap_rag.sampling import DEFAULT_MAX_NEW_TOKENS
from featuregap_rag.score import Writer
from featuregap_rag.text.prompt import DEFAULT_TEMPLATE

Rows = Sequence[dict[str, Any]]

SMALL, DEFAULT, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))


@lru_cache(maxsize=2)
def reader_of(model: str) -> Reader:
    return open_reader(model)


def shipped(model: str, method: Method = "auto", writer: Writer = "self") -> Probe:
    probe = shipped_probe(reader_of(model).facts.fingerprint, method, writer)
    assert probe is not None
    return probe


def graded(reader: Reader, rows: Rows, grader: Grader) -> list[Example]:
    """Answers that decline have no label, and are left out."""
    return make_examples(read_rows(rows), reader, DEFAULT_TEMPLATE, DEFAULT_MAX_NEW_TOKENS, grader)[0]


def examples_of(model: str, rows: Rows, grader: str = "match") -> list[Example]:
    return graded(reader_of(model), rows, make_grader(grader))


def answers_of(model: str, rows: Rows) -> list[str]:
    results = read_answers(read_rows(rows), reader_of(model), DEFAULT_TEMPLATE, DEFAULT_MAX_NEW_TOKENS)
    return [each.answer for each in results]
