"""The paper's method on a model of real size: `python -m benchmarks.comparison.large`.

It reads the model's own answers to HotpotQA once, and a stopped run goes on from the cache.
"""

from collections.abc import Iterator

from featuregap_rag.calibrate.fitting.metrics import auroc, prr
from featuregap_rag.probe.store import shipped_probe

from .. import store
from ..estimates import Line, lead, mean_of, measure
from ..models import LARGE, folder_of, prior
from .experiments import Experiments, scored
from .judged import judged
from .reader import BaselineReader
from .splits import Split, graded_split
from .supervised import fit_saplma

_SET = "hotpotqa"
_TEST_ROWS = 310  # a few are refused, and so not scored
_LABELS = 256
_METHODS = {
    "perplexity": "Perplexity",
    "pretrained": "The prior, no labels",
    "saplma": "SAPLMA",
    "random_": "Three random directions",
    "paper": "`paper`",
    "auto": "`auto`",
    "shipped": "`auto` without `attention`, as shipped",
}


def judged_split(reader: BaselineReader) -> Split:
    return judged(LARGE, graded_split(reader, _SET, _TEST_ROWS, _LABELS, "match"))


def main() -> None:
    reader = BaselineReader(LARGE)
    split = judged_split(reader)
    fits = Experiments(reader, split.labelled, prior())
    probes = fits.main() | fits.with_random_directions() | {"saplma": fit_saplma(split.labelled)}
    probes["shipped"] = shipped_probe(reader.facts.fingerprint, "auto", "self").linear
    store.save(f"{folder_of(LARGE)}/scores", store.as_rows(scored(_SET, split, probes)))


def table() -> Iterator[Line]:
    found = store.load(f"{folder_of(LARGE)}/scores")
    answers = f"{len(found['id'])} answers, {found['wrong'].mean():.0%} wrong"
    yield answers, "AUROC", "PRR", "Its lead over perplexity", "Over random"
    for column, title in _METHODS.items():
        ahead = "" if column == "perplexity" else mean_of([found], lead(column, "perplexity"))
        over_random = mean_of([found], lead(column, "random_")) if column == "paper" else ""
        yield title, f"{measure(auroc, column)(found):.2f}", mean_of([found], measure(prr, column)), ahead, over_random


if __name__ == "__main__":
    main()
