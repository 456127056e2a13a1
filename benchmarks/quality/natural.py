"""Other writers' labelled answers, reread with the shipped probe.

Run `python -m benchmarks.quality.natural [SET…]`.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from featuregap_rag import Score
from featuregap_rag.backends.scoring import score_of
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.readings.examples import read_answers
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.probe.fingerprint import digest
from featuregap_rag.probe.probe import Probe
from featuregap_rag.text.language import Language
from featuregap_rag.text.passages import join_passages, passages_of
from featuregap_rag.text.prompts.history import history_of
from featuregap_rag.text.words import content_stems, sentence_spans

from .. import store
from ..models import DEFAULT, reader_of, shipped
from ..sets import load

# Each set's folder, its file, and how many of its contexts are drawn; None for all.
SETS = {
    "natural": ("natural", "test", None),
    "ragtruth": ("ragtruth", "test", None),
    "ragtruth-json": ("ragtruth-json", "test", 30),
    "mtrag": ("mtrag", "test", 40),
    "memerag-de": ("memerag", "de", 50),
    "memerag-es": ("memerag", "es", 50),
}
#: `labels` measures on these too, so their one reading keeps the features that the checker is tuned on.
LABELLED_SETS = ("ragtruth", "natural")


def scores_of(
    rows: Sequence[Row], probe: Probe, model: str = DEFAULT, keeps_features: bool = False, dtype: str | None = None
) -> Iterator[Score]:
    """Yield the scores that a `Scorer` gives, through calibration's cache, so that a stopped run goes on."""
    reader = reader_of(model, dtype)
    results = read_answers(rows, reader, Framing.of(probe), tuple(probe.sources), keeps_features)
    for row, result in zip(rows, results, strict=True):
        if result.reading:
            yield score_of(probe, result.reading, row.question, passages_of(row.context), result.answer, "reread")
        else:
            yield probe.label.unscored(result.status, result.detail or "", "reread", result.answer)


def outcome_of(score: Score) -> dict[str, Any]:
    """Return what the default policy does. A reply that claims nothing is shown, and so ranks as the safest."""
    is_refused = score.status == "refused"
    uncertainty = score.uncertainty
    if uncertainty is None:
        uncertainty = 0.0 if is_refused else 1.0
    return {"status": score.status, "uncertainty": uncertainty, "shown": score.accepted or is_refused}


def new_words(row: Row) -> float:
    """Return the free baseline: the share of the answer's content words that its context and question lack."""
    context = join_passages(row.context)
    language = Language.of(row.question, context)
    known = set(content_stems(f"{row.question}\n{context}", language))
    stems = content_stems(row.answer or "", language)
    return sum(stem not in known for stem in stems) / max(len(stems), 1)


def records_of(folder: str, split: str, contexts: int | None) -> list[dict[str, Any]]:
    if folder == "ragtruth":  # GPT's answers are almost never wrong, so they give no AUROC
        return [record for record in load(folder, split) if not record["model"].startswith("gpt")]
    records = load(folder, split, sys.maxsize)
    keys = sorted({digest(record["context"]) for record in records})
    drawn = set(random.Random(0).sample(keys, contexts or len(keys)))
    return [record for record in records if digest(record["context"]) in drawn]


def row_of(record: dict[str, Any]) -> Row:
    history = history_of(record.get("history"))
    return Row(record["question"], record["context"], record["answer"], correct=record["correct"], history=history)


def measure(name: str) -> None:
    records = records_of(*SETS[name])
    rows = [row_of(record) for record in records]
    answers = []
    sentences = []
    scores = scores_of(rows, shipped(DEFAULT, writer="other"), keeps_features=name in LABELLED_SETS)
    for record, row, score in zip(records, rows, scores, strict=True):
        about = {"id": record["id"], "writer": record.get("model", "any"), "passage": f"p{digest(row.context)[:8]}"}
        found = {"wrong": not row.correct, "new_words": new_words(row), "threshold": score.threshold}
        answers.append(about | found | outcome_of(score) | _marked_characters(record, score))
        if name == "ragtruth":
            sentences += [about | sentence for sentence in _sentences(record, score)]
    store.save(f"writers/{name}", answers)
    if sentences:
        store.save("writers/ragtruth-sentences", sentences)


def faults_in(record: dict[str, Any]) -> list[tuple[int, int]]:
    return record.get("faults") or [(span["start"], span["end"]) for span in record.get("spans", [])]


def _sentences(record: dict[str, Any], score: Score) -> Iterator[dict[str, Any]]:
    """Yield each sentence with the uncertainty of its worst claim. They are cut by another rule than the claims."""
    for start, end in sentence_spans(score.answer):
        if any(map(str.isalpha, score.answer[start:end])):
            inside = [claim.uncertainty for claim in score.sentences if claim.start < end and claim.end > start]
            is_marked = any(first < end and last > start for first, last in faults_in(record))
            yield {"wrong": is_marked, "uncertainty": max(inside, default=0.0)}


def _marked_characters(record: dict[str, Any], score: Score) -> dict[str, int]:
    """Count the characters that the labels mark, that `doubtful` marks, and that both do."""
    marked = {place for span in faults_in(record) for place in range(*span)}
    doubtful = {place for claim in score.sentences for span in claim.doubtful for place in range(*span)}
    return {"marked": len(marked), "doubtful": len(doubtful), "both": len(marked & doubtful)}


if __name__ == "__main__":
    for set_name in sys.argv[1:] or SETS:
        measure(set_name)
