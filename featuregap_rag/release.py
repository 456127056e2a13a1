"""Releases a guarded stream sentence by sentence, for `Policy(stream="sentences")`."""

import re
from collections.abc import Callable
from typing import Any

from .backends.judge_band import AWAITS_JUDGE, unfinished
from .policy import Outcome, Policy
from .score import Score
from .telemetry import silenced
from .text.answers.outline import followed_by
from .text.answers.unfinished import addressed_text, finished_part
from .text.thinking import starts_in_thinking

_MAY_END = re.compile(r"[.!?。！？\n\]]")
_PATIENCE = 16  # characters after a full stop within which the next sentence shows
_EVERY_SENTENCE_UNTIL = 1500
_GROWTH = 8
_ANSWERS_REMEMBERED = 20


class ReasoningMemory:
    """Remembers whether a writer's chat template opens the reasoning itself, which shows only once a tag closes it.

    A wrong guess costs time and nothing else: an answer without the tag is then shown at its end.
    """

    def __init__(self) -> None:
        self._answers_left = 0

    @property
    def expects_reasoning(self) -> bool:
        """Whether one of the latest answers began in its reasoning."""
        return self._answers_left > 0

    def note(self, answer: str) -> None:
        """Take a finished answer."""
        if starts_in_thinking(answer):
            self._answers_left = _ANSWERS_REMEMBERED
        else:
            self._answers_left = max(self._answers_left - 1, 0)


class Release:
    """Give it the writer's pieces, and show what it returns. `score(text)` scores the answer so far.

    A sentence passes when no claim up to it is past the threshold. A list, table or block of code passes whole, and
    reasoning never does. Whether the question was answered shows only at the end, so a stream of true sentences can
    still end in the policy's message. Past 1,500 characters the text must grow by an eighth between two scores, which
    keeps the work linear in its length.
    """

    def __init__(self, policy: Policy, score: Callable[[str], Any], expects_reasoning: bool = False) -> None:
        self._policy = policy
        self._expects_reasoning = expects_reasoning
        self._score = score
        self._pieces: list[str] = []
        self._length = 0
        self._looked_at = 0
        self._last_stop = -_PATIENCE
        self._checked = ""  # the part that was scored last, without reasoning
        self._passed = ""  # the part that passed last
        self.released = ""  # all that was shown
        self.failure: Score | None = None  # once it is set, stop the writer and let the policy decide on it

    @property
    def text(self) -> str:
        """All that was written."""
        return "".join(self._pieces)

    def add(self, piece: str) -> str:
        """Return what may be shown now. This blocks while a finished sentence is scored."""
        due = self._due(piece)
        if not due:
            return ""
        with silenced(), unfinished():
            return self._release(self._score(due))

    async def aadd(self, piece: str) -> str:
        """As `add`, for a `score` that is async."""
        due = self._due(piece)
        if not due:
            return ""
        with silenced(), unfinished():
            return self._release(await self._score(due))

    def rest(self, outcome: Outcome) -> str:
        """Return what is still to be shown of the outcome of this draft, after all that was released."""
        if outcome.action == "abstain":
            return followed_by(self.released, outcome.answer)[len(self.released) :]
        if outcome.action == "trim":
            return self._unseen(outcome.answer)
        return self._unseen(followed_by(addressed_text(self.text).text, outcome.notice))

    def _due(self, piece: str) -> str:
        """Take the piece. If more of the answer is complete, return the written text up to there."""
        self._pieces.append(piece)
        is_near_a_stop = self._length - self._last_stop < _PATIENCE
        self._length += len(piece)
        if _MAY_END.search(piece):
            self._last_stop = self._length
            is_near_a_stop = True
        if self._length > _EVERY_SENTENCE_UNTIL:
            is_worth_a_look = self._length - self._looked_at >= self._length // _GROWTH
        else:
            is_worth_a_look = is_near_a_stop
        if self.failure or not is_worth_a_look:
            return ""
        self._looked_at = self._length
        text = self.text
        finished = finished_part(text, self._expects_reasoning)
        if self._checked.startswith(finished.text):
            return ""
        self._checked = finished.text
        return text[: finished.origins[-1] + 1]

    def _release(self, score: Score) -> str:
        score = self._policy.held(score)
        if score.uncertainty is None:  # a greeting, and what cannot be scored, wait for a claim or for the end
            return ""
        worst = max((claim.uncertainty for claim in score.sentences), default=score.uncertainty)
        shows_all = self._policy.on_rejected == "flag"
        if score.detail == AWAITS_JUDGE and not shows_all:
            return ""
        if worst < score.threshold or shows_all:
            fresh = self._unseen(self._checked)
            self._passed = self._checked
            self.released += fresh
            return fresh
        # A rejected opening may yet prove to be reasoning or manners, and trimming needs the whole answer.
        if self.released and self._policy.on_rejected == "abstain":
            self.failure = score.model_copy(update={"uncertainty": max(worst, score.uncertainty), "accepted": False})
        return ""

    def _unseen(self, text: str) -> str:
        """Return the text after what has passed. If that was taken back, the text starts anew in a paragraph."""
        for passed in (self._passed, self._passed.lstrip()):  # trimming drops the space before an answer
            if text.startswith(passed):
                return text[len(passed) :]
        return f"\n\n{text}"
