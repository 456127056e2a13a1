"""How often each exact check fires on right and on wrong answers: `python -m benchmarks.quality.exact_checks`.

It needs no model, and reads no test split. `--show CHECK` prints that check's findings on right answers.
"""

import argparse
import json
import math
from collections import Counter
from collections.abc import Iterator

from featuregap_rag.calibrate.data.practice.natural_part import natural_questions
from featuregap_rag.calibrate.data.rows import Row
from featuregap_rag.signals.exact import all_findings
from featuregap_rag.text.answers.claims import split_claims
from featuregap_rag.text.exact.findings import CERTAIN, Check, Finding
from featuregap_rag.text.passages import join_passages

from ..sets import DATA
from ..store import save

ANY_CERTAIN = "any that rejects"


def practice_rows() -> Iterator[Row]:
    """Yield the right and the wrong answers of the practice set's natural part."""
    for question in natural_questions():
        yield question.right
        yield from question.wrong


def calibration_rows(name: str) -> Iterator[Row]:
    with (DATA / name / "calibration.jsonl").open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            yield Row(row["question"], row["context"], row["answer"], correct=row["correct"], id=row["id"])


def findings_in(row: Row) -> list[Finding]:
    """Return what the exact checks find in the row's answer."""
    context = join_passages(row.context)
    claims = split_claims(row.answer or "", row.question, context).claims
    earlier = [turn["content"] for turn in row.history or () if turn["role"] == "user"]
    return all_findings(claims, row.question, context, earlier)


def count_findings(rows: Iterator[Row], shown: list[str]) -> Counter[tuple[str, bool]]:
    """Count the right and the wrong answers on which each check fires. The check "" counts them all."""
    counts = Counter[tuple[str, bool]]()
    for row in rows:
        findings = findings_in(row)
        fired = {finding.check for finding in findings}
        if any(finding.weight >= CERTAIN for finding in findings):
            fired.add(ANY_CERTAIN)
        counts.update((check, bool(row.correct)) for check in ("", *fired))
        for finding in findings:
            if row.correct and finding.check in shown:
                print(f"{row.id}: {finding.reason}\n    {(row.answer or '')[slice(*finding.claim)]!r}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", nargs="*", default=[], choices=[check.name for check in Check])
    shown = parser.parse_args().show
    sets = {"practice": practice_rows()} | {name: calibration_rows(name) for name in ("natural", "ragtruth")}
    counts = {name: count_findings(rows, shown) for name, rows in sets.items()}
    total = sum(counts.values(), Counter())

    weights: dict[str, float | None] = {"": None}
    for kind in Check:
        if kind is not Check.GUESSED:
            weights[kind.name] = kind.weight
    weights[ANY_CERTAIN] = CERTAIN
    table = []
    headings = " | ".join(f"{name}: right, wrong" for name in sets)
    print(f"| Check | Weight | {headings} | Log ratio |")
    for check, weight in weights.items():
        row = {"check": check or "all answers", "weight": weight}
        for name, found in counts.items():
            row |= {f"{name}_right": found[check, True], f"{name}_wrong": found[check, False]}
        # Half an answer is added to each side, so that a check which never erred has a finite ratio.
        on_wrong = (total[check, False] + 0.5) / total["", False]
        on_right = (total[check, True] + 0.5) / total["", True]
        cells = " | ".join(f"{found[check, True]}, {found[check, False]}" for found in counts.values())
        print(f"| {row['check']} | {weight or ''} | {cells} | {math.log(on_wrong / on_right):.1f} |")
        table.append(row)
    save("exact_checks", table)


if __name__ == "__main__":
    main()
