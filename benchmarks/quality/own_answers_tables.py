"""The tables on detection."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import cohen_kappa_score

from featuregap_rag.calibrate.fitting.metrics import auroc, ece, prr
from featuregap_rag.calibrate.fitting.probes import DEFAULT_THRESHOLD

from ..estimates import Line, mean_of, measure, split
from ..sets import MAIN_SETS
from ..store import Table, as_rows, load, where

_METHODS = {
    "Perplexity": "perplexity",
    "`paper`, shipped": "paper",
    "`auto`, shipped": "shipped",
}


def detection() -> Iterator[Line]:
    """Yield each method's PRR on the main sets, and its means over them."""
    table = load("main")
    parts = split(table, "set", MAIN_SETS)
    yield "PRR", *MAIN_SETS, "Mean PRR", "Mean AUROC", "Pooled ECE"
    sizes = [f"{len(part['id'])} ({1 - part['wrong'].mean():.0%})" for part in parts]
    yield "Answers (share right)", *sizes, "", "", ""
    for name, column in _METHODS.items():
        by_set = [f"{measure(prr, column)(part):.2f}" for part in parts]
        calibration = ""
        if column != "perplexity":  # which is no probability
            calibration = f"{measure(ece, column)(table):.3f}"
        mean_auroc = np.mean([measure(auroc, column)(part) for part in parts])
        yield name, *by_set, mean_of(parts, measure(prr, column)), f"{mean_auroc:.2f}", calibration


def graders() -> Iterator[Line]:
    """Yield each grader's agreement with the model labels, on each set."""
    labels = load("model_labels")
    verdicts = load("graders")
    yield "Cohen's κ (answers)", *MAIN_SETS
    for grader in ("match", "entailment"):
        of_grader = where(verdicts, verdicts["grader"] == grader)
        cells = [_agreement(of_grader, part) for part in split(labels, "set", MAIN_SETS)]
        yield f"`{grader}`", *cells


def _agreement(verdicts: Table, labels: Table) -> str:
    """Return Cohen's κ and the count, on the answers that both have: another processor writes a few differently."""
    said = {(row["id"], row["answer_digest"]): row["wrong"] for row in as_rows(verdicts)}
    graded = []
    labelled = []
    for row in as_rows(labels):
        answer = (row["id"], row["answer_digest"])
        if answer in said:
            graded.append(said[answer])
            labelled.append(row["wrong"])
    return f"{cohen_kappa_score(graded, labelled):.2f} ({len(graded)})"


def failed_retrieval() -> Iterator[Line]:
    """Yield how well answers are ranked where the retrieval fails or misleads."""
    main = load("main")
    extra = load("retrieval")

    def right_against_wrong(good_set: str, failed_set: str) -> Table:
        right = where(main, (main["set"] == good_set) & (main["wrong"] == 0))
        wrong = where(extra, (extra["set"] == failed_set) & (extra["wrong"] == 1))
        return {column: np.concatenate([right[column], wrong[column]]) for column in extra}

    lines = {
        "Right on HotpotQA, against wrong on its distractors": right_against_wrong("hotpotqa", "hotpotqa-distractors"),
        "Right on SQuAD, against unanswerable": right_against_wrong("squad", "squad-unanswerable"),
        "HotpotQA, gold among three distractors": where(extra, extra["set"] == "hotpotqa-mixed"),
        "NQ-Swap": where(extra, extra["set"] == "nq-swap"),
    }
    yield "AUROC, no labels", "Answers", "Perplexity", "`auto`, shipped"
    for name, table in lines.items():
        cells = [mean_of([table], measure(auroc, column)) for column in ("perplexity", "shipped")]
        yield name, len(table["id"]), *cells


def app() -> Iterator[Line]:
    """Yield how many of the app's answers are right, wrong and withheld under each policy."""
    table = load("app")
    accepted = table["four_accepted"] == 1
    abstaining = np.where(accepted, table["four"], "abstained")
    arms = {"No guard": table["four"], "Abstain": abstaining}
    for name, retries in (("the same bar", 0), ("the default bar for retries", 1)):
        passes = table["eight_uncertainty"] < DEFAULT_THRESHOLD / (retries + 1)
        arms[f"Retrieve eight passages, at {name}"] = np.where(~accepted & passes, table["eight"], abstaining)
    yield f"{len(accepted)} questions", "Right", "Wrong", "Abstained"
    for name, verdicts in arms.items():
        right = int((verdicts == "right").sum())
        wrong = int((verdicts == "wrong").sum())
        yield name, right, wrong, len(verdicts) - right - wrong


_ALL = (detection, graders, failed_retrieval, app)
TABLES = {table.__name__: table for table in _ALL}
