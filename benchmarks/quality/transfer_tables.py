"""The tables on other models and languages, and on the explanations."""

from collections.abc import Iterator

from featuregap_rag.calibrate.fitting.metrics import prr

from ..estimates import Line, Measure, lead, mean_of, measure, split
from ..store import Table, load, where

_SETS = ("hotpotqa", "squad")
_LANGUAGES = {"en": "English", "de": "German", "es": "Spanish", "ru": "Russian", "zh": "Chinese"}


def _size(table: Table) -> str:
    """Return the cell with the number of answers and the share that is right."""
    return f"{len(table['id'])} ({1 - table['wrong'].mean():.0%})"


def _by(table: Table, column: str) -> dict[str, Table]:
    """Return the table's rows by each value of the column, in the order of their first rows."""
    return {value: where(table, table[column] == value) for value in dict.fromkeys(table[column])}


def models() -> Iterator[Line]:
    """Yield how far each probe is ahead of perplexity, for each model."""
    tables = _by(load("models"), "model")
    lines = {
        "Perplexity's PRR": measure(prr, "perplexity"),
        "Lead of the prior, family left out": lead("prior", "perplexity"),
        "Lead from log-probabilities alone, family left out": lead("logprobs", "perplexity"),
        "Lead of the shipped probe": lead("pretrained", "perplexity"),
    }
    yield "", *(name.split("/")[1] for name in tables)
    yield "Answers (share right)", *map(_size, tables.values())
    for name, of in lines.items():
        yield name, *(mean_of(split(table, "set", _SETS), of) for table in tables.values())


def languages() -> Iterator[Line]:
    """Yield the shipped probe's PRR and perplexity's, for each language."""
    yield "XQuAD", "Answers (share right)", "Perplexity's PRR", "PRR"
    for code, table in _by(load("languages"), "set").items():
        baseline = measure(prr, "perplexity")(table)
        yield _LANGUAGES[code], _size(table), f"{baseline:.2f}", mean_of([table], measure(prr, "shipped"))


def sources() -> Iterator[Line]:
    """Yield how often sources are found and citations are judged rightly."""
    tables = _by(load("sources"), "set")
    lines: dict[str, Measure] = {
        "The source is a gold passage": lambda table: table["ours"].mean(),
        "BM25 on the question and the claim": lambda table: table["bm25_both"].mean(),
        "Right citations called wrong": lambda table: table["right_miscited"].mean(),
        "Pairs of citations told apart": lambda table: (table["wrong_miscited"] > table["right_miscited"]).mean(),
    }
    yield "Right answers of one claim", *(f"{name} ({len(table['id'])})" for name, table in tables.items())
    for name, of in lines.items():
        yield name, *(mean_of([table], of) for table in tables.values())


TABLES = {table.__name__: table for table in (models, languages, sources)}
