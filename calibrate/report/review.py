"""A log's most doubtful answers with their evidence, for a terminal or as one page."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.console import RenderableType
from rich.rule import Rule
from rich.text import Text

from featuregap_rag import display
from featuregap_rag.errors import FeatureGapError

from ..data.rows import Row
from .templates import excerpt, render


@dataclass(frozen=True)
class Review:
    rows: list[Row]  # the worst first
    summary: str

    def html(self) -> str:
        drawings = [display.html(row.score, row.context or []) for row in self.rows if row.score]
        return render("review.html", summary=self.summary, cases=zip(self.rows, drawings, strict=True))

    def terminal(self) -> Iterator[RenderableType]:
        yield Text(self.summary)
        for rank, row in enumerate(self.rows, 1):
            assert row.score is not None
            yield Rule(Text(f"{rank}. row {excerpt(row.name, 40)}"), align="left", style="dim")
            yield Text(excerpt(row.question), "bold")
            yield display.terminal(row.score, row.context or [])


def most_doubtful(rows: Iterable[Row], count: int) -> Review:
    """Return the `count` logged answers with the highest uncertainty. Only those are held in memory."""
    tally: Counter[str] = Counter()

    def scored() -> Iterator[Row]:
        for row in rows:
            if row.score is None or row.score.uncertainty is None:
                tally[row.score.status if row.score else "no score"] += 1
            else:
                tally["accepted" if row.score.accepted else "rejected"] += 1
                yield row

    worst = heapq.nlargest(count, scored(), key=_doubt)
    if tally.keys() == {"no score"}:
        raise FeatureGapError("no row has a score; review reads the file that an adapter writes with log=")
    rejected = tally.pop("rejected", 0)
    total = rejected + tally.pop("accepted", 0)
    summary = f"The {len(worst):,} most doubtful of {total:,} scored answers, of which {rejected:,} were rejected."
    if tally:
        summary += " Not scored: " + ", ".join(f"{number:,} {status}" for status, number in tally.most_common()) + "."
    return Review(worst, summary)


def _doubt(row: Row) -> tuple[float, float]:
    """Answers on which a judge agreed are in the probe's order."""
    assert row.score is not None
    return row.score.uncertainty or 0, row.score.probe_uncertainty or 0
