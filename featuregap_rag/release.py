"""Releases a guarded stream sentence by sentence, for `Policy(stream="sentences")`."""

import re
from collections.abc import Callable

from .policy import Outcome, Policy
from .score import Score
from .text.language import Language
from .text.words import sentence_cuts

_NOT_PROSE = re.compile(r"\s*(?:[{\[]\s*[\"'{\[]|```json)")
_CITATIONS = re.compile(r"(?:\s*\[[^\[\]\n]{0,80}\])*")
_MAY_END = re.compile(r"[.!?。！？\n]")
_LOOKAHEAD = 2  # characters of the next sentence, which tell a full stop from an abbreviation's


class Release:
    """Give it the writer's pieces, and show what it returns. `score(text)` scores the answer so far.

    A sentence passes when no claim up to it is past the threshold. Whether the question was answered shows only at the
    end, so a stream of true sentences can still end in the policy's message.
    """

    def __init__(self, policy: Policy, score: Callable[[str], Score]) -> None:
        self._policy, self._score = policy, score
        self._checked = 0
        self.text = ""  # all that was written
        self.released = ""
        self.failure: Score | None = None  # once it is set, stop the writer and call `finish` with it

    def add(self, piece: str) -> str:
        """What may be shown now. This blocks while a finished sentence is scored."""
        self.text += piece
        end = self._last_end()
        if self.failure or end <= self._checked:
            return ""
        self._checked = end
        if self._policy.on_rejected == "abstain":
            score = self._policy.held(self._score(self.text[:end]))
            if score.status in ("refused", "empty_answer"):  # manners or reasoning wait for the first claim
                return ""
            worst = max((each.uncertainty for each in score.sentences), default=score.uncertainty)
            if worst is None:  # the end decides on what cannot be scored
                return ""
            if worst >= score.threshold:
                self.failure = score.model_copy(update={"uncertainty": max(worst, score.uncertainty or 0)})
                return ""
        fresh, self.released = self.text[len(self.released) : end], self.text[:end]
        return fresh

    def finish(self, score: Score) -> tuple[Outcome, str]:
        """The outcome, from `failure` or the whole answer's score, and the last piece to show."""
        outcome = self._policy.decide([score])
        assert outcome is not None
        if outcome.action == "abstain":
            return outcome, f"\n\n{outcome.answer}" if self.released else outcome.answer
        return outcome, self.text[len(self.released) :] + (f"\n\n{outcome.notice}" if outcome.notice else "")

    def _last_end(self) -> int:
        """Of the last sentence that is surely complete, with its citations. JSON is held until it is whole."""
        tail = self.text[self._checked :]
        if _NOT_PROSE.match(self.text) or not _MAY_END.search(tail, 1):
            return 0
        cuts = {*sentence_cuts(tail, Language.of(self.text))[1:-1], *(each.end() for each in re.finditer("\n", tail))}
        for cut in sorted(cuts, reverse=True):
            marks = _CITATIONS.match(tail, len(tail[:cut].rstrip()))
            assert marks is not None
            rest = tail[marks.end() :].lstrip()
            if len(rest) >= _LOOKAHEAD and not rest.startswith("[") and tail[: marks.end()].strip():
                return self._checked + marks.end()
        return 0
