"""The tables on other models, prompts and languages, and on the explanations."""

from collections.abc import Iterator

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import auroc, ece, prr

from ..estimates import Line, Measure, lead, mean_of, measure, split
from ..store import Table, load, where

_SETS = ("hotpotqa", "squad")
_LANGUAGES = {"en": "English", "de": "German", "es": "Spanish", "ru": "Russian", "zh": "Chinese"}


def _size(table: Table) -> str:
    return f"{len(table['id'])} ({1 - table['wrong'].mean():.0%})"


def _by(table: Table, column: str) -> dict[str, Table]:
    return {value: where(table, table[column] == value) for value in dict.fromkeys(table[column])}


def _over_the_better(column: str, start: str) -> Measure:
    return lambda table: measure(prr, column)(table) - max(measure(prr, each)(table) for each in (start, "perplexity"))


def models() -> Iterator[Line]:
    tables = _by(load("models"), "model")
    lines = {
        "Perplexity's PRR": measure(prr, "perplexity"),
        "Lead of the prior, family left out": lead("prior", "perplexity"),
        "Lead from log-probabilities alone, family left out": lead("logprobs", "perplexity"),
        "Lead of the shipped probe": lead("pretrained", "perplexity"),
        "The prior with 64 labels, over the better of itself and perplexity": _over_the_better("prior_64_", "prior"),
        "The shipped probe with 64 labels, likewise": _over_the_better("pretrained_64_", "pretrained"),
    }
    yield "", *(name.split("/")[1] for name in tables)
    yield "Answers (share right)", *map(_size, tables.values())
    for name, of in lines.items():
        yield name, *(mean_of(split(table, "set", _SETS), of) for table in tables.values())
    columns = ("prior", "logprobs", "pretrained")
    errors = (", ".join(f"{measure(ece, each)(table):.2f}" for each in columns) for table in tables.values())
    yield "ECE of the prior, log-probabilities and the shipped probe", *errors


def prompts() -> Iterator[Line]:
    yield "Prompt", "Answers (share right)", "Perplexity's PRR", "PRR", "ECE"
    table = load("prompts")
    own, *others = _by(table, "prompt").items()
    together = [part for _, each in others for part in split(each, "set", _SETS)]
    for name, each in (own, *others):
        parts = split(each, "set", _SETS)
        baseline = np.mean([measure(prr, "perplexity")(part) for part in parts])
        yield (
            name,
            _size(each),
            f"{baseline:.2f}",
            mean_of(parts, measure(prr, "shipped")),
            f"{measure(ece, 'shipped')(each):.2f}",
        )
    means = (np.mean([measure(prr, column)(part) for part in together]) for column in ("perplexity", "shipped"))
    yield "Mean of the five", "", *(f"{each:.2f}" for each in means), ""


def languages() -> Iterator[Line]:
    yield "XQuAD", "Answers (share right)", "In that language", "Perplexity's PRR", "PRR", "AUROC"
    for code, table in _by(load("languages"), "set").items():
        figures = (mean_of([table], measure(metric, "shipped")) for metric in (prr, auroc))
        baseline, in_language = measure(prr, "perplexity")(table), table["in_language"].mean()
        yield _LANGUAGES[code], _size(table), f"{in_language:.0%}", f"{baseline:.2f}", *figures


def sources() -> Iterator[Line]:
    tables = _by(load("sources"), "set")
    lines: dict[str, Measure] = {
        "The source is a gold passage": lambda table: table["ours"].mean(),
        "BM25 on the claim": lambda table: table["bm25_claim"].mean(),
        "BM25 on the question and the claim": lambda table: table["bm25_both"].mean(),
        "Right citations called wrong": lambda table: table["right_miscited"].mean(),
        "Pairs of citations told apart": lambda table: (table["wrong_miscited"] > table["right_miscited"]).mean(),
    }
    yield "Right answers of one claim", *(f"{name} ({len(table['id'])})" for name, table in tables.items())
    for name, of in lines.items():
        yield name, *(mean_of([table], of) for table in tables.values())


TABLES = {table.__name__: table for table in (models, prompts, languages, sources)}
