"""Releases a guarded stream sentence by sentence, for `Policy(stream="sentences")`."""

import re
from collections.abc import Callable
from typing import Any

from .policy import Outcome, Policy
from .score import Score
from .telemetry import silenced
from .text.language import Language
from .text.words import sentence_cuts

_NOT_PROSE = re.compile(r"\s*(?:[{\[]\s*[\"'{\[]|```json)")
_CITATIONS = re.compile(r"(?:\s{0,4}\[[^\[\]\n]{0,80}\])*")
_MAY_END = re.compile(r"[.!?。！？\n\]]")
# A heading, a lead-in, a list's number, a table's row or a fence says little before what follows it.
_UNFINISHED = re.compile(r"\s*(?:[#|]|```|[\W\d]*$)|.*[:：]\W*$")
_NEXT_SENTENCE = re.compile(r"\s*[^\s\[]\s*\S")  # two characters tell a full stop from an abbreviation's
_PATIENCE = 16  # characters after a full stop within which the next sentence shows
_EVERY_SENTENCE_UNTIL, _GROWTH = 1500, 8


class Release:
    """Give it the writer's pieces, and show what it returns. `score(text)` scores the answer so far.

    A sentence passes when no claim up to it is past the threshold. Whether the question was answered shows only at the
    end, so a stream of true sentences can still end in the policy's message. Past 1,500 characters the text must grow
    by an eighth between two scores, which keeps the work linear in its length.
    """

    def __init__(self, policy: Policy, score: Callable[[str], Any]) -> None:
        self._policy, self._score = policy, score
        self._checked = ""
        self._pieces: list[str] = []  # after what was checked
        self._length = self._looked_at = 0
        self._last_stop = -_PATIENCE
        self.released = ""
        self.failure: Score | None = None  # once it is set, stop the writer and call `finish` with it

    @property
    def text(self) -> str:
        """All that was written."""
        return self._checked + "".join(self._pieces)

    def add(self, piece: str) -> str:
        """What may be shown now. This blocks while a finished sentence is scored."""
        with silenced():
            return self._passed(self._score(self._checked)) if self._is_due(piece) else ""

    async def aadd(self, piece: str) -> str:
        """As `add`, for a `score` that is async."""
        with silenced():
            return self._passed(await self._score(self._checked)) if self._is_due(piece) else ""

    def finish(self, score: Score) -> tuple[Outcome, str]:
        """The outcome, from `failure` or the whole answer's score, and the last piece to show."""
        outcome = self._policy.decide([self.failure or score])
        assert outcome is not None
        if outcome.action == "abstain":
            return outcome, f"\n\n{outcome.answer}" if self.released else outcome.answer
        return outcome, self.text[len(self.released) :] + (f"\n\n{outcome.notice}" if outcome.notice else "")

    def _is_due(self, piece: str) -> bool:
        """Takes the piece, and says whether more sentences are complete."""
        self._pieces.append(piece)
        start, self._length = self._length, self._length + len(piece)
        if _MAY_END.search(piece):
            self._last_stop = self._length
        is_long = self._length > _EVERY_SENTENCE_UNTIL
        if is_long and self._length - self._looked_at < self._length // _GROWTH:
            return False
        if self.failure or not (is_long or start - self._last_stop < _PATIENCE):
            return False
        self._looked_at, tail = self._length, "".join(self._pieces)
        end = 0 if _NOT_PROSE.match(self._checked or tail) else _last_end(tail, Language.of(self._checked or tail))
        self._checked, self._pieces = self._checked + tail[:end], [tail[end:]]
        return end > 0

    def _passed(self, score: Score) -> str:
        score = self._policy.held(score)
        if score.uncertainty is None:  # manners, reasoning and what cannot be scored wait for a claim, or for the end
            return ""
        worst = max((each.uncertainty for each in score.sentences), default=score.uncertainty)
        if worst >= score.threshold and self._policy.on_rejected == "abstain":
            self.failure = score.model_copy(update={"uncertainty": max(worst, score.uncertainty), "accepted": False})
            return ""
        fresh, self.released = self._checked[len(self.released) :], self._checked
        return fresh


def _last_end(text: str, language: Language) -> int:
    """Of the last sentence that is surely complete, with its citations; 0 if there is none."""
    cuts = {*sentence_cuts(text, language)[1:-1], *(each.end() for each in re.finditer(r"\S *\n", text))}
    for cut in sorted(cuts, reverse=True):
        line = (before := text[:cut].rstrip())[before.rfind("\n") + 1 :]
        marks = _CITATIONS.match(text, len(before))
        if marks and _NEXT_SENTENCE.match(text, marks.end()) and not _UNFINISHED.match(line):
            return marks.end()
    return 0
