"""Whether our two differences from the authors' code matter: `python -m benchmarks.comparison.authors`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from featuregap_rag.calibrate.fitting.metrics import auroc, prr
from featuregap_rag.calibrate.fitting.paper import Directions, find_directions, fit_paper
from featuregap_rag.calibrate.readings.contrasts import contrast_readings, differences_of
from featuregap_rag.calibrate.readings.examples import Example, readings_of, wrong_of
from featuregap_rag.signals.reading import Reading, mean_state_names

from .. import store
from ..estimates import Line, lead, mean_of, measure
from ..models import DEFAULT, folder_of, framing_of
from ..quality.own_answers import columns_of
from .experiments import CONTRASTED_ROWS
from .judged import judged
from .reader import FULL_MEAN, BaselineReader
from .splits import graded_split

_SET = "hotpotqa"
_TEST_ROWS = 300
_LABELS = 256
_VARIANTS = {
    "paper": "`paper`",
    "full_mean": "The mean includes the state after the last token",
    "judged_labels": "Fitted on a judge's labels",
    "perplexity": "Perplexity",
}


def _with_full_mean(reading: Reading) -> Reading:
    """Return a reading whose mean states are the authors'."""
    means = reading[FULL_MEAN]
    return dict(zip(mean_state_names(len(means)), means, strict=True))


def _with_full_means(examples: Sequence[Example]) -> list[Example]:
    return [replace(example, reading=_with_full_mean(example.reading)) for example in examples]


def main() -> None:
    reader = BaselineReader(DEFAULT)
    depth = reader.facts.depth
    by_match = graded_split(reader, _SET, _TEST_ROWS, _LABELS, "match")
    by_judge = judged(DEFAULT, by_match)
    pairs = contrast_readings(by_match.labelled[:CONTRASTED_ROWS], reader, framing_of(reader))
    full_pairs = {key: (_with_full_mean(first), _with_full_mean(second)) for key, (first, second) in pairs.items()}
    ours = find_directions(differences_of(pairs, depth), range(CONTRASTED_ROWS))
    theirs = find_directions(differences_of(full_pairs, depth), range(CONTRASTED_ROWS))

    def scores(directions: Directions, fitted: Sequence[Example], tested: Sequence[Example]) -> np.ndarray:
        return fit_paper(directions, readings_of(fitted), wrong_of(fitted), depth).logits(readings_of(tested))

    columns = columns_of(_SET, by_judge.test, {})
    columns["paper"] = scores(ours, by_match.labelled, by_judge.test)
    columns["full_mean"] = scores(theirs, _with_full_means(by_match.labelled), _with_full_means(by_judge.test))
    columns["judged_labels"] = scores(ours, by_judge.labelled, by_judge.test)
    store.save(f"{folder_of(DEFAULT)}/authors", store.as_rows(columns))


def table() -> Iterator[Line]:
    found = store.load(f"{folder_of(DEFAULT)}/authors")
    yield f"{len(found['id'])} answers, {found['wrong'].mean():.0%} wrong", "AUROC", "PRR", "Its lead over `paper`"
    for column, title in _VARIANTS.items():
        ahead = "" if column == "paper" else mean_of([found], lead(column, "paper"))
        yield title, f"{measure(auroc, column)(found):.2f}", mean_of([found], measure(prr, column)), ahead


if __name__ == "__main__":
    main()
