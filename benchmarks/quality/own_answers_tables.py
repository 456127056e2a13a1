"""The tables on detection."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import cohen_kappa_score

from featuregap_rag.calibrate.fitting.metrics import auroc, ece, prr
from featuregap_rag.calibrate.fitting.probes import DEFAULT_THRESHOLD

from ..estimates import Line, mean_of, measure, split
from ..sets import MAIN_SETS
from ..store import load, where

_METHODS = {
    "Perplexity": "perplexity",
    "`paper`, shipped": "paper",
    "`auto`, no labels": "shipped",
    "`auto`, 256 labels": "shipped_256",
}


def detection() -> Iterator[Line]:
    table = load("main")
    parts = split(table, "set", MAIN_SETS)
    yield "PRR", *MAIN_SETS, "Mean PRR", "Mean AUROC", "Pooled ECE"
    yield (
        "Answers (share right)",
        *(f"{len(part['id'])} ({1 - part['wrong'].mean():.0%})" for part in parts),
        "",
        "",
        "",
    )
    for name, column in _METHODS.items():
        each = (f"{measure(prr, column)(part):.2f}" for part in parts)
        calibration = "" if column == "perplexity" else f"{measure(ece, column)(table):.3f}"
        mean_auroc = np.mean([measure(auroc, column)(part) for part in parts])
        yield name, *each, mean_of(parts, measure(prr, column)), f"{mean_auroc:.2f}", calibration


def graders() -> Iterator[Line]:
    """Only answers that are still the labelled ones count: another processor may write a few differently."""
    labels, verdicts = load("model_labels"), load("graders")
    keys = zip(verdicts["grader"], verdicts["id"], verdicts["answer_digest"], strict=True)
    said = dict(zip(keys, verdicts["wrong"], strict=True))
    yield "Cohen's κ (answers)", *MAIN_SETS
    for grader in ("match", "entailment"):
        cells = []
        for part in split(labels, "set", MAIN_SETS):
            rows = zip(part["id"], part["answer_digest"], part["wrong"], strict=True)
            pairs = [(said[grader, id_, answer], wrong) for id_, answer, wrong in rows if (grader, id_, answer) in said]
            cells.append(f"{cohen_kappa_score(*zip(*pairs, strict=True)):.2f} ({len(pairs)})")
        yield f"`{grader}`", *cells


def failed_retrieval() -> Iterator[Line]:
    main, extra = load("main"), load("retrieval")
    yield "AUROC, no labels", "Answers", "Perplexity", "`auto`, shipped"
    parts = []
    for good, failed in (("hotpotqa", "hotpotqa-distractors"), ("squad", "squad-unanswerable")):
        right = where(main, (main["set"] == good) & (main["wrong"] == 0))
        wrong = where(extra, (extra["set"] == failed) & (extra["wrong"] == 1))
        parts.append({column: np.concatenate([right[column], wrong[column]]) for column in extra})
    lines = {
        "Right on HotpotQA, against wrong on its distractors": parts[:1],
        "Right on SQuAD, against unanswerable": parts[1:],
        "HotpotQA, gold among three distractors": split(extra, "set", ["hotpotqa-mixed"]),
        "NQ-Swap": split(extra, "set", ["nq-swap"]),
    }
    for name, tables in lines.items():
        cells = (mean_of(tables, measure(auroc, column)) for column in ("perplexity", "shipped"))
        yield name, sum(len(each["id"]) for each in tables), *cells


def app() -> Iterator[Line]:
    table = load("app")
    accepted = table["four_accepted"] == 1
    abstaining = np.where(accepted, table["four"], "abstained")
    arms = {"No guard": table["four"], "Abstain": abstaining}
    for name, retries in (("the same bar", 0), ("the default bar for retries", 1)):
        passes = table["eight_uncertainty"] < DEFAULT_THRESHOLD / (retries + 1)
        arms[f"Retrieve eight passages, at {name}"] = np.where(~accepted & passes, table["eight"], abstaining)
    yield f"{len(accepted)} questions", "Right", "Wrong", "Abstained"
    for name, verdicts in arms.items():
        right, wrong = (int((verdicts == verdict).sum()) for verdict in ("right", "wrong"))
        yield name, right, wrong, len(verdicts) - right - wrong


_ALL = (detection, graders, failed_retrieval, app)
TABLES = {table.__name__: table for table in _ALL}
