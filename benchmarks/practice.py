"""The practice set's `test` part, bare and dressed: `python -m benchmarks.practice [MODEL…]`."""

import json
import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from featuregap_rag.calibrate.data.practice import Twins, practice_twins
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.calibrate.readings.curriculum import given_sources
from featuregap_rag.calibrate.readings.examples import read_answers
from featuregap_rag.calibrate.readings.framing import Framing
from featuregap_rag.score import Sentence
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.passages import join_passages

from . import store
from .models import DEFAULT, folder_of, reader_of, shipped

HELD_OUT = tomllib.loads(Path(__file__).with_name("dress.toml").read_text(encoding="utf-8"))
_TWINS_PER_DRESS = 5


def scored(model: str, rows: Sequence[Row]) -> Iterator[tuple[dict[str, Any], list[Sentence]]]:
    """An answer that is not scored is not accepted, and ranks last."""
    probe = shipped(model, writer="other")
    for result in read_answers(rows, reader_of(model), Framing.of(probe), given_sources(reader_of(model).facts.depth)):
        shares = probe.contributions(result.reading) if result.reading else None
        uncertainty = probe.uncertainty(shares) if shares else 1.0
        verdict = {"status": result.status, "uncertainty": uncertainty, "accepted": uncertainty < probe.info.threshold}
        yield verdict, probe.sentences(probe.claims(result.reading), shares, result.answer) if shares else []


def rows_of(pairs: Sequence[Twins]) -> list[Row]:
    return [row for twins in pairs for row in (twins.right, twins.wrong)]


def answer_alone(rows: Sequence[Row]) -> np.ndarray:
    """What can be told without the question and the context, by a classifier fitted on the `train` part."""
    fitted = rows_of(practice_twins("train"))
    classifier = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)), LogisticRegression())
    classifier.fit([row.answer for row in fitted], [not row.correct for row in fitted])
    return classifier.decision_function([row.answer for row in rows])


def answers(model: str, pairs: Sequence[Twins]) -> None:
    rows, found, claims = rows_of(pairs), [], []
    for index, ((verdict, sentences), blind) in enumerate(zip(scored(model, rows), answer_alone(rows), strict=True)):
        row, twins = rows[index], pairs[index // 2]
        about = {"id": row.id, "passage": row.group}
        kinds = {"kind": twins.wrong_kind, "right_kind": twins.right_kind, "language": twins.language}
        sizes = {"words": len(row.answer.split()), "claims": len(sentences)}
        found.append(about | kinds | sizes | {"wrong": not row.correct, "answer_alone": blind} | verdict)
        for each in sentences:
            is_marked = any(start < each.end and end > each.start for start, end in row.faults or [])
            claims.append(about | {"wrong": is_marked, "uncertainty": each.uncertainty})
    store.save(f"{folder_of(model)}/practice", found)
    if model == DEFAULT:
        store.save(f"{folder_of(model)}/practice_claims", claims)


def dressed(row: Row, kind: str, dress: str) -> Row:
    answer = json.dumps(row.answer, ensure_ascii=False)[1:-1] if kind == "json" else row.answer
    filled = dress.replace("QUESTION", row.question).replace("CONTEXT", join_passages(row.context))
    return replace(row, answer=filled.replace("ANSWER", answer))


def dress(pairs: Sequence[Twins]) -> None:
    def is_bare(row: Row) -> bool:
        claims = split_claims(row.answer, row.question).each
        return [claim.text for claim in claims] == [row.answer] and row.answer.endswith(".")

    bare = cycle(each for each in pairs if each.language == "en" and is_bare(each.right) and is_bare(each.wrong))
    cases = [
        (kind, number, row)
        for kind, styles in HELD_OUT["dress"].items()
        for number in range(len(styles))
        for row in rows_of(list(islice(bare, _TWINS_PER_DRESS)))
    ]
    before = scored(DEFAULT, [row for _, _, row in cases])
    after = scored(DEFAULT, [dressed(row, kind, HELD_OUT["dress"][kind][number]) for kind, number, row in cases])
    found = [
        {"id": row.id, "dress": kind, "style": number, "wrong": not row.correct, "bare_accepted": first["accepted"]}
        | then
        for (kind, number, row), (first, _), (then, _) in zip(cases, before, after, strict=True)
    ]
    store.save(f"{folder_of(DEFAULT)}/dress", found)


def refusals() -> None:
    found = [
        {"list": name, "number": number, "refused": not split_claims(answer, question).each}
        for name in ("refusals", "attempts")
        for number, (question, answer) in enumerate(HELD_OUT[name])
    ]
    store.save("refused", found)


if __name__ == "__main__":
    for name in sys.argv[1:] or [DEFAULT]:
        held_out = practice_twins("test")
        answers(name, held_out if name == DEFAULT else [each for each in held_out if each.language == "en"])
        if name == DEFAULT:
            dress(held_out)
            refusals()
